// The product of float weights and float activations.
//
// A row is read as vectors of neighbouring columns, called steps. Within a slice of kSliceSteps, each lane sums its own
// chain of products, and the chains are then added to the total in order. A few tokens are multiplied just so, straight
// from the file. For many, a slice is transposed into a panel with one row in each lane, which goes chain by chain.
//
// In a narrow matrix such chains would be too short to pay. There a chain takes consecutive numbers instead, and every
// token goes through a panel.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/rows.h"

namespace infer::cpu {
namespace {

// A form of the input says what the steps of kColumnStep columns hold, and how they are multiplied.

struct PlainColumns {
  static constexpr size_t kSteps = kColumnStep / kLanes;

  INFER_INLINE static Floats step(const float* input, size_t i) { return load<Floats>(input + i * kLanes); }
  INFER_INLINE static Floats add(Floats sums, Floats weights, Floats step) { return multiply_add(weights, step, sums); }
};

/// Of two vectors of columns, the even ones and then the odd.
struct EvenAndOddColumns : PlainColumns {
  INFER_INLINE static Floats step(const float* input, size_t i) {
    const Floats front = PlainColumns::step(input, i / 2 * 2);
    const Floats back = PlainColumns::step(input, i / 2 * 2 + 1);
    return [&]<size_t... Lane>(std::index_sequence<Lane...>) INFER_INLINED {
      return i % 2 == 0 ? shuffle<(2 * Lane)...>(front, back) : shuffle<(2 * Lane + 1)...>(front, back);
    }
    (std::make_index_sequence<kLanes>());
  }
};

// A block of weights has kBytes and an Input, and gives the steps that match those of its input. If it has
// kTableBytes, each row starts with a table, which the steps take too.

template <class Block>
constexpr size_t kTableBytes = [] {
  if constexpr (requires { Block::kTableBytes; }) return Block::kTableBytes;
  return size_t{0};
}();

/// Step i of the block that has this `number` in its row.
template <class Block>
INFER_INLINE Floats weights_step(const std::byte* block, size_t number, size_t i) {
  if constexpr (kTableBytes<Block> != 0) {
    return Block::step(block, i, block - number * Block::kBytes - kTableBytes<Block>);
  } else {
    return Block::step(block, i);
  }
}

struct F32Block {
  using Input = PlainColumns;
  static constexpr size_t kBytes = kColumnStep * sizeof(float);

  INFER_INLINE static Floats step(const std::byte* block, size_t i) { return load<Floats>(block + i * sizeof(Floats)); }
};

struct F16Block {
  using Input = PlainColumns;
  static constexpr size_t kBytes = kColumnStep * sizeof(Half);

  INFER_INLINE static Floats step(const std::byte* block, size_t i) {
    return load_halves(block + i * kLanes * sizeof(Half));
  }
};

struct BF16Block {
  using Input = EvenAndOddColumns;
  static constexpr size_t kBytes = kColumnStep * sizeof(BFloat);

  INFER_INLINE static Floats step(const std::byte* block, size_t i) {
    const auto pairs = load<Words>(block + i / 2 * sizeof(Words));
    return as<Floats>(i % 2 == 0 ? pairs << 16 : pairs & 0xffff0000);
  }
};

template <class Input>
class FloatProduct {
 public:
  static size_t prepared_bytes(size_t columns) { return (columns + kSliceColumns - 1) / kSliceColumns * sizeof(Slice); }

  /// Tokens lie as [slice][token][step] for streaming, and as [slice][chain][token][step] for a panel.
  static void prepare(const float* input, size_t columns, size_t token, size_t tokens, std::byte* prepared) {
    auto* slices = reinterpret_cast<Slice*>(prepared);
    for (size_t first = 0; first < columns; first += kSliceColumns, slices += tokens) {
      const size_t steps = smaller(columns - first, kSliceColumns) / kColumnStep * Input::kSteps;
      const auto step = [&](size_t i) INFER_INLINED {
        return i < steps ? Input::step(input + first + i / Input::kSteps * kColumnStep, i % Input::kSteps) : Floats{};
      };
      auto* chains = reinterpret_cast<Chain*>(slices) + token;
      if (is_streamed(columns, tokens)) {
        for (size_t i = 0; i < steps; ++i) slices[token][i] = step(i);
      } else if (is_narrow(columns)) {
        for (size_t i = 0; i < steps * kLanes; i += kLanes) {
          store(chains[i / kSliceSteps * tokens] + i % kSliceSteps, step(i / kLanes));
        }
      } else {
        for (size_t i = 0; i < steps; i += kLanes) {
          Floats some[kLanes];
          INFER_UNROLL for (size_t j = 0; j < kLanes; ++j) some[j] = step(i + j);
          each_chain(some,
                     [&](size_t chain, Floats values) INFER_INLINED { store(chains[chain * tokens] + i, values); });
        }
      }
    }
  }

  template <class Block>
  static void multiply(const std::byte* strip, size_t columns, const std::byte* prepared, size_t tokens, float* totals,
                       float* scratch) {
    const Rows rows = {strip + kTableBytes<Block>, kTableBytes<Block> + columns / kColumnStep * Block::kBytes};
    const auto* slices = reinterpret_cast<const Slice*>(prepared);
    __builtin_memset(totals, 0, tokens * kStripRows * sizeof(float));
    if (is_streamed(columns, tokens)) return stream<Block>(rows, columns / kColumnStep, slices, tokens, totals);
    multiply_in_panels(rows, columns / kColumnStep, Block::kBytes, fill<Block>, slices, tokens, totals,
                       *reinterpret_cast<Panels*>(scratch));
  }

 private:
  static constexpr size_t kSliceSteps = 64;
  static constexpr size_t kSliceBlocks = kSliceSteps / Input::kSteps;
  static constexpr size_t kSliceColumns = kSliceBlocks * kColumnStep;
  static constexpr size_t kMostStreamed = 24;
  static constexpr size_t kStreamTile = 6;

  using Slice = Floats[kSliceSteps];
  using Chain = float[kSliceSteps];
  using PanelChain = Floats[kSliceSteps + 1][kPanelVectors];  // padded, so that chains fall into different cache sets
  using Panels = PanelChain[kLanes][kStripPanels];
  static_assert(sizeof(Panels) <= kScratchFloats * sizeof(float));

  INFER_INLINE static bool is_narrow(size_t columns) { return columns / kColumnStep * Input::kSteps <= 8; }
  INFER_INLINE static bool is_streamed(size_t columns, size_t tokens) {
    return tokens <= kMostStreamed && !is_narrow(columns);
  }

  /// Hands `take` each lane's number, and that lane of all the vectors.
  INFER_INLINE static void each_chain(const Floats (&vectors)[kLanes], auto take) {
    const auto lanes = Rows{reinterpret_cast<const std::byte*>(vectors), sizeof(Floats)}.words<kLanes>(0);
    INFER_UNROLL for (size_t lane = 0; lane < kLanes; ++lane) take(lane, as<Floats>(lanes.at[lane]));
  }

  /// Adds `count` blocks of kLanes rows, which start at block `first`, to each token's totals, and moves `ahead` by
  /// `pace` for each block of a row.
  template <class Block, size_t Tokens>
  [[gnu::noinline]] static void stream_tile(Rows rows, size_t first, size_t count, const Slice* tokens,
                                            StreamPrefetcher ahead, size_t pace, float* totals) {
    constexpr size_t kRows = 4 * (Tokens + 1) <= kRegisters ? 4 : 2;
    Floats chains[Tokens][kLanes];
    INFER_ROLLED for (size_t row = 0; row < kLanes; row += kRows) {
      Floats sums[Tokens][kRows] = {};
      const std::byte* block = rows.first + row * rows.stride;
      for (size_t b = 0; b < count; ++b, block += Block::kBytes) {
        ahead.advance<lines_of(kRows * Block::kBytes)>(kRows * pace);
        INFER_UNROLL for (size_t i = 0; i < Input::kSteps; ++i) {
          Floats weights[kRows];
          INFER_UNROLL for (size_t r = 0; r < kRows; ++r) weights[r] =
              weights_step<Block>(block + r * rows.stride, first + b, i);
          INFER_UNROLL for (size_t t = 0; t < Tokens; ++t) {
            const Floats step = pin(tokens[t][b * Input::kSteps + i]);
            INFER_UNROLL for (size_t r = 0; r < kRows; ++r) sums[t][r] = pin(Input::add(sums[t][r], weights[r], step));
          }
        }
      }
      INFER_UNROLL for (size_t t = 0; t < Tokens; ++t) {
        INFER_UNROLL for (size_t r = 0; r < kRows; ++r) chains[t][row + r] = sums[t][r];
      }
    }
    INFER_ROLLED for (size_t t = 0; t < Tokens; ++t, totals += kStripRows) {
      auto total = load<Floats>(totals);
      each_chain(chains[t], [&](size_t /*chain*/, Floats sums) INFER_INLINED { total += sums; });
      store(totals, total);
    }
  }

  template <class Block>
  static void stream(Rows rows, size_t blocks, const Slice* slices, size_t tokens, float* totals) {
    const Tiles tiles(tokens, kStreamTile);
    const size_t pace = (Block::kBytes + tiles.count - 1) / tiles.count;
    for (size_t row = 0; row < kStripRows; row += kLanes, rows = rows.after(kLanes * rows.stride)) {
      StreamPrefetcher ahead{reinterpret_cast<uintptr_t>(rows.first + kLanes * rows.stride)};
      for (size_t first = 0; first < blocks; first += kSliceBlocks) {
        const size_t count = smaller(blocks - first, kSliceBlocks);
        tiles.each([&](size_t t, size_t size) INFER_INLINED {
          with_count<kStreamTile>(size, [&]<size_t Tokens>() {
            stream_tile<Block, Tokens>(rows.after(first * Block::kBytes), first, count,
                                       slices + first / kSliceBlocks * tokens + t, ahead, pace,
                                       totals + t * kStripRows + row);
          });
          ahead.next += kLanes * count * pace;
        });
      }
    }
  }

  template <class Block>
  [[gnu::noinline]] static void fill(Rows rows, size_t first_block, size_t count, bool narrow, Panels& panels) {
    INFER_ROLLED for (size_t v = 0; v < kStripRows / kLanes; ++v, rows = rows.after(kLanes * rows.stride)) {
      INFER_ROLLED for (size_t b = 0; b < count; ++b) {
        Floats weights[Input::kSteps][kLanes];
        INFER_UNROLL for (size_t r = 0; r < kLanes; ++r) {
          const std::byte* block = rows.first + r * rows.stride + b * Block::kBytes;
          INFER_UNROLL for (size_t i = 0; i < Input::kSteps; ++i) weights[i][r] =
              weights_step<Block>(block, first_block + b, i);
        }
        INFER_ROLLED for (size_t i = 0; i < Input::kSteps; ++i) {
          const size_t step = b * Input::kSteps + i;
          auto& own = narrow ? panels[step * kLanes / kSliceSteps] : panels[0];
          auto* first = reinterpret_cast<std::byte*>(
              &own[v / kPanelVectors][narrow ? step * kLanes % kSliceSteps : step][v % kPanelVectors]);
          const size_t stride = narrow ? sizeof own[0][0] : sizeof own;
          each_chain(weights[i],
                     [&](size_t lane, Floats column) INFER_INLINED { store(first + lane * stride, column); });
        }
      }
    }
  }

  /// Adds one chain to totals[token][kStripRows].
  template <size_t Tokens>
  [[gnu::noinline]] static void panel_tile(const PanelChain& panel, size_t steps, const Chain* tokens, Prefetcher ahead,
                                           size_t pace, float* totals) {
    Prefetcher next_tokens{reinterpret_cast<uintptr_t>(tokens + Tokens)};
    Floats sums[Tokens][kPanelVectors] = {};
    INFER_ROLLED for (size_t step = 0; step < steps; step += Input::kSteps) {
      ahead.advance<1>(pace);
      next_tokens.spread<Tokens * Input::kSteps * sizeof(float), 1>(0);
      INFER_UNROLL for (size_t i = 0; i < Input::kSteps; ++i) {
        INFER_UNROLL for (size_t t = 0; t < Tokens; ++t) {
          const Floats input = broadcast(tokens[t] + step, i);
          INFER_UNROLL for (size_t v = 0; v < kPanelVectors; ++v) {
            sums[t][v] = pin(Input::add(sums[t][v], panel[step + i][v], input));
          }
        }
      }
    }
    INFER_UNROLL for (size_t t = 0; t < Tokens; ++t) {
      INFER_UNROLL for (size_t v = 0; v < kPanelVectors; ++v) {
        float* total = totals + t * kStripRows + v * kLanes;
        store(total, load<Floats>(total) + sums[t][v]);
      }
    }
  }

  [[gnu::noinline]] static void multiply_in_panels(Rows rows, size_t blocks, size_t block_bytes,
                                                   void (*fill)(Rows, size_t, size_t, bool, Panels&),
                                                   const Slice* slices, size_t tokens, float* totals, Panels& panels) {
    const Tiles tiles(tokens, kFloatTileRows);
    const size_t pace = (kPanelVectors * block_bytes + tiles.count - 1) / tiles.count;
    Prefetcher ahead{reinterpret_cast<uintptr_t>(rows.first + kStripRows * rows.stride)};
    for (size_t first = 0; first < blocks; first += kSliceBlocks, slices += tokens) {
      const size_t count = smaller(blocks - first, kSliceBlocks);
      const bool narrow = is_narrow(blocks * kColumnStep);
      fill(rows.after(first * block_bytes), first, count, narrow, panels);
      for (size_t chain = 0, left = count * Input::kSteps * kLanes, steps = 0; left > 0; ++chain, left -= steps) {
        steps = narrow ? smaller(left, kSliceSteps) : count * Input::kSteps;
        const Chain* inputs = reinterpret_cast<const Chain*>(slices) + chain * tokens;
        tiles.each([&](size_t t, size_t size) INFER_INLINED {
          for (size_t panel = 0; panel < kStripPanels; ++panel, ahead.next += steps / Input::kSteps * pace) {
            with_count<kFloatTileRows>(size, [&]<size_t Tokens>() {
              panel_tile<Tokens>(panels[chain][panel], steps, inputs + t, ahead, pace,
                                 totals + t * kStripRows + panel * kPanelRows);
            });
          }
        });
      }
    }
  }
};

template <class Block, class Product = FloatProduct<typename Block::Input>>
constexpr ProductKernel kFloatProductOf = {Product::prepared_bytes, Product::prepare,
                                           Product::template multiply<Block>};

}  // namespace
}  // namespace infer::cpu
