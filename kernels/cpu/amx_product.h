// Quantized weights times many tokens with AMX. A block's sums are the integers that IntegerProduct finds, so the
// results have the same bits.
//
// A tile cannot apply groups' scales on the way. They are multiplied into the codes instead, which then take 16 bits,
// and the low and the high bytes are multiplied apart.
#pragma once

#include "kernels/cpu/integer_product.h"
#include "kernels/cpu/isa/amx.h"

namespace infer::cpu {
namespace {

template <Form F>
class AmxProduct {
 public:
  using Product = IntegerProduct<F>;
  using TokenBlock = typename Product::TokenBlock;
  using PanelBlock = typename Product::PanelBlock;

  /// There are at least amx::kRows tokens.
  [[gnu::noinline]] static void multiply(const std::byte* strip, size_t blocks, size_t block_bytes, Fill<Product> fill,
                                         const TokenBlock* prepared, size_t tokens, float* totals, float* scratch) {
    const size_t stride = blocks * block_bytes;
    const size_t tiles = (tokens + amx::kRows - 1) / amx::kRows;
    const size_t pace = lines_of(kStripRows * block_bytes / tiles);
    Prefetcher ahead{reinterpret_cast<uintptr_t>(strip + kStripRows * stride)};
    __builtin_memset(totals, 0, tokens * kStripRows * sizeof(float));
    amx::configure(kShapes);
    Panels<Product> panels;
    static_assert(kSliceBlocks * sizeof(ScaledBlock) <= kScratchFloats * sizeof(float));
    [[maybe_unused]] auto* scaled = reinterpret_cast<ScaledBlock*>(scratch);
    BlockSums sums[2];  // the tiles fill one while the vectors add up the other
    for (size_t first = 0; first < blocks; first += kSliceBlocks) {
      const size_t count = smaller(blocks - first, kSliceBlocks);
      fill({strip + first * block_bytes, stride}, count, ahead, 0, panels);
      const PanelBlock* panel = panels.at[0];
      if constexpr (kIsScaled) {
        for (size_t b = 0; b < count; ++b) scale_codes(panel[b], scaled[b]);
      }
      for (size_t done = 0; done < tokens; done += amx::kRows) {
        const size_t start = smaller(done, tokens - amx::kRows);  // the last tile overlaps the one before
        const TokenBlock* own = prepared + first * tokens + start * kSliceBlocks;
        Prefetcher next_tokens{reinterpret_cast<uintptr_t>(own + amx::kRows * kSliceBlocks)};
        INFER_ROLLED for (size_t b = 0; b <= count; ++b) {
          if (b < count) {
            INFER_ROLLED for (size_t line = 0; line < pace; ++line) ahead.advance<1>(kCacheLine);
            next_tokens.spread<amx::kRows * sizeof(TokenBlock), 1>(0);
            if constexpr (kIsScaled) {
              multiply_block(scaled[b], own[b], sums[b % 2]);
            } else {
              b % 2 == 0 ? multiply_block<0>(panel[b], own[b], sums[0]) : multiply_block<1>(panel[b], own[b], sums[1]);
            }
          }
          if (b > 0) add_up(sums[(b - 1) % 2], panel[b - 1], own + b - 1, done - start, totals + start * kStripRows);
        }
      }
    }
    amx::release();
  }

 private:
  static_assert(kStripPanels == 1 && kPanelVectors == 2 && !F.float_scales);
  static constexpr size_t kSliceBlocks = Product::kSliceBlocks;
  static constexpr bool kIsScaled = F.groups() > 1;
  /// The steps that one instruction multiplies.
  static constexpr size_t kDepth = smaller(F.block / 4, amx::kRows);
  static constexpr size_t kTokenStride = kSliceBlocks * sizeof(TokenBlock);

  /// Tiles 0 to 3 are sums and tile 4 is tokens. The others take turns for weights, so that loads need not wait.
  static constexpr int kTokenTile = 4;
  static constexpr int weight_tile(size_t turn) { return static_cast<int>(5 + turn % 3); }
  static constexpr amx::Shapes kShapes = {.row_bytes = {64, 64, 64, 64, 4 * kDepth, 64, 64, 64},
                                          .rows = {16, 16, 16, 16, 16, kDepth, kDepth, kDepth}};

  // These go by the low bytes of both vectors of rows, and then by the high bytes.
  using ScaledBlock = Words[4][F.block / 4];
  using BlockSums = Ints[kIsScaled ? 4 : 2][amx::kRows];

  template <size_t Count>
  INFER_INLINE static void repeat(auto work) {
    [&]<size_t... Index>(std::index_sequence<Index...>) INFER_INLINED { (work.template operator()<Index>(), ...); }
    (std::make_index_sequence<Count>());
  }

  static void scale_codes(const PanelBlock& block, ScaledBlock& scaled) {
    INFER_ROLLED for (size_t step = 0; step < F.block / 4; ++step) {
      INFER_UNROLL for (size_t v = 0; v < kPanelVectors; ++v) {
        const Words scale = as<Words>(block.group_scales[step / F.steps()][v]);
        const auto scales = as<Shorts>((scale & 0xffff) | scale << 16);
        const auto codes = as<Shorts>(block.codes[step / F.steps()][step % F.steps()][v]);
        const Shorts even = ((codes & 0xff) - uint16_t{Dot<F>::kZero}) * scales;
        const Shorts odd = ((codes >> 8) - uint16_t{Dot<F>::kZero}) * scales;
        scaled[v][step] = as<Words>((even & 0xff) | odd << 8);
        scaled[2 + v][step] = as<Words>(even >> 8 | (odd & 0xff00));
      }
    }
  }

  INFER_INLINE static void multiply_block(const ScaledBlock& weights, const TokenBlock& tokens, BlockSums& sums) {
    repeat<4>([&]<size_t Part>() INFER_INLINED { amx::zero<Part>(); });
    repeat<F.block / kDepth>([&]<size_t Turn>() INFER_INLINED {
      constexpr size_t kPart = Turn % 4;
      constexpr size_t kStep = Turn / 4 * kDepth;
      constexpr auto kFactors = kPart < 2 ? amx::Factors::signed_and_unsigned_bytes : amx::Factors::signed_bytes;
      if constexpr (kPart == 0) amx::load<kTokenTile>(tokens.codes + 4 * kStep, kTokenStride);
      amx::load<weight_tile(Turn)>(weights[kPart] + kStep, sizeof(Words));
      amx::add_products<kFactors, kPart, kTokenTile, weight_tile(Turn)>();
    });
    repeat<4>([&]<size_t Part>() INFER_INLINED { amx::store<Part>(sums[Part], sizeof(Ints)); });
  }

  /// A block of one group needs only half of the tiles for sums, so blocks alternate between the halves.
  template <size_t Half>
  INFER_INLINE static void multiply_block(const PanelBlock& weights, const TokenBlock& tokens, BlockSums& sums) {
    amx::load<kTokenTile>(tokens.codes, kTokenStride);
    repeat<kPanelVectors>([&]<size_t V>() INFER_INLINED {
      constexpr size_t kTurn = 2 * Half + V;
      amx::zero<kTurn>();
      amx::load<weight_tile(kTurn)>(&weights.codes[0][0][V], sizeof weights.codes[0][0]);
      amx::add_products<amx::Factors::signed_and_unsigned_bytes, kTurn, kTokenTile, weight_tile(kTurn)>();
    });
    repeat<kPanelVectors>([&]<size_t V>() INFER_INLINED { amx::store<2 * Half + V>(sums[V], sizeof(Ints)); });
  }

  /// Adds a block to the totals of a tile's tokens, from token `first` on.
  INFER_INLINE static void add_up(const BlockSums& sums, const PanelBlock& block, const TokenBlock* tokens,
                                  size_t first, float* totals) {
    const typename Product::Scales scales[] = {block.scales[0], block.scales[1]};
    INFER_ROLLED for (size_t t = first; t < amx::kRows; ++t) {
      const TokenBlock& token = tokens[t * kSliceBlocks];
      INFER_UNROLL for (size_t v = 0; v < kPanelVectors; ++v) {
        auto sum = as<Words>(sums[v][t]);
        if constexpr (kIsScaled) {
          sum += as<Words>(sums[2 + v][t]) << 8;
        } else if constexpr (Dot<F>::kHasStart) {
          sum += as<Words>(splat(token.terms[0]));
        }
        float* total = totals + t * kStripRows + v * kLanes;
        store(total, Product::add_block(as<Ints>(sum), scales[v], token, load<Floats>(total)));
      }
    }
  }
};

}  // namespace
}  // namespace infer::cpu
