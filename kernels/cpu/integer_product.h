// The arithmetic of quantized weights times activations rounded to 8 bits.
// Within a block the sum is an exact integer, so only the order of blocks matters, and both loops keep it.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/unpack.h"

namespace infer::cpu {
namespace {

template <Form F>
struct IntegerProduct {
  using Sums = Dot<F>;
  using Run = typename Sums::Run;
  static constexpr size_t kBlock = F.block;
  static constexpr size_t kGroups = F.groups();
  static constexpr size_t kSteps = F.steps();
  static constexpr size_t kSliceBlocks = kSliceBytes / kBlock;
  static constexpr size_t kTileTokens = kIntegerTileTokens;
  /// The most that a tile prefetches in 32 columns: enough to keep memory busy when a panel has only one tile.
  static constexpr size_t kTileLines = 3;
  /// A block's groups are multiplied with their offsets two at a time: 0 with 2, 1 with 3, 4 with 6, ...
  static constexpr size_t kOffsetPairs = F.offsets ? kGroups / 2 : 0;
  /// A block of one group may have both a start and an offset, and its sum then follows the start.
  static constexpr size_t kSumTerm = Sums::kHasStart ? 1 : 0;

  struct TokenBlock {
    int8_t codes[kBlock];
    float scale;
    /// With a zero point, where each group's sums start. With offsets, the sums of the groups' codes: as pairs of 16
    /// bits, or as a float if there is one group.
    int32_t terms[F.offsets ? larger<size_t>(kOffsetPairs, kSumTerm + 1) : kGroups];
  };

  /// What turns a block's integer sums into floats.
  struct Scales {
    Floats scale;
    Floats offset[F.offsets ? 1 : 0];
    Ints offset_pairs[kOffsetPairs];
  };

  struct PanelBlock {
    Words codes[kGroups][kSteps][kPanelVectors];
    Ints group_scales[kGroups > 1 ? kGroups : 0][kPanelVectors];
    Scales scales[kPanelVectors];
  };

  static void prepare(const float* input, TokenBlock& block) {
    const auto [scale, inverse] = scale_to_peak(input, kBlock, INT8_MAX);
    block.scale = scale;
    Ints codes[kBlock / kLanes];
    for (size_t v = 0; v < kBlock / kLanes; ++v) codes[v] = round_to_ints(load<Floats>(input + v * kLanes) * inverse);
    for (size_t i = 0; F.interleaved && i < kBlock; i += 16) interleave(codes + i / kLanes);
    for (size_t i = 0; i < kBlock; i += 32) store_bytes(block.codes + i, codes + i / kLanes);
    if constexpr (F.offsets || Sums::kHasStart) {
      for (size_t group = 0; group < kGroups; ++group) set_term(block, group, codes + group * F.group / kLanes);
    }
  }

  /// Adds `count` blocks of kLanes rows, read from the file, to each token's totals.
  template <class Block, size_t Tokens>
  INFER_INLINE static void stream(Rows rows, size_t count, const TokenBlock* tokens, StreamPrefetcher& ahead,
                                  Floats (&totals)[Tokens]) {
    for (const TokenBlock* end = tokens + count; tokens != end; ++tokens, rows = rows.after(sizeof(Block))) {
      Ints sums[Tokens][1] = {};
      size_t beats = 0;
      const Scales scales = ready(Unpack<Block>::unpack(rows, [&](size_t group, auto codes, Words scale) INFER_INLINED {
        add_group(
            group, tokens, [&](size_t step, size_t) INFER_INLINED { return ready(codes, step); },
            [&](size_t) INFER_INLINED { return group_scale(scale, group); },
            [&](size_t /*step*/) INFER_INLINED { ahead.spread<kLanes * sizeof(Block), kBlock / 4>(beats++); }, sums);
      }));
      INFER_UNROLL for (size_t t = 0; t < Tokens; ++t) {
        totals[t] = add_block(sums[t][0], scales, tokens[t * kSliceBlocks], totals[t]);
      }
    }
  }

  /// Fills vector `v` of the panel block, and moves `ahead` by `pace` bytes.
  template <class Block>
  INFER_INLINE static void unpack(Rows rows, size_t v, Prefetcher& ahead, size_t pace, PanelBlock& block) {
    block.scales[v] =
        ready(Unpack<Block>::unpack(rows, [&](size_t group, auto codes, [[maybe_unused]] Words scale) INFER_INLINED {
          ahead.advance<lines_of(kLanes * sizeof(Block) / kGroups)>(pace / kGroups);
          INFER_UNROLL for (size_t step = 0; step < kSteps; ++step) {
            block.codes[group][step][v] = panel_codes(codes, step);
          }
          if constexpr (kGroups > 1) block.group_scales[group][v] = group_scale(scale, group);
        }));
  }

  /// Adds `count` blocks of the panel to totals[token][kStripRows], and moves `ahead` by `pace` bytes each 32 columns.
  template <size_t Tokens>
  [[gnu::noinline]] static void tile(const PanelBlock* panel, size_t count, const TokenBlock* tokens, Prefetcher ahead,
                                     size_t pace, float* totals) {
    Prefetcher next_tokens{reinterpret_cast<uintptr_t>(tokens + Tokens * kSliceBlocks)};
    for (const PanelBlock* end = panel + count; panel != end; ++panel, ++tokens) {
      Ints sums[Tokens + Tokens % kTokensAtOnce][kPanelVectors] = {};
      INFER_ROLLED for (size_t column = 0; column < kBlock; column += 32) {
        ahead.advance<kTileLines>(pace);
        next_tokens.spread<Tokens * sizeof(TokenBlock) * 32 / kBlock, 1>(0);
        INFER_UNROLL for (size_t part = 0; part < 32 / (4 * kSteps); ++part) {
          add_panel_group<Tokens>(*panel, column / F.group + part, tokens, sums);
        }
      }
      INFER_UNROLL for (size_t t = 0; t < Tokens; ++t) {
        INFER_UNROLL for (size_t v = 0; v < kPanelVectors; ++v) {
          float* total = totals + t * kStripRows + v * kLanes;
          store(total, add_block(sums_of(sums, t, v), panel->scales[v], tokens[t * kSliceBlocks], load<Floats>(total)));
        }
      }
    }
  }

  /// Adds one block of a token to its total.
  INFER_INLINE static Floats add_block(Ints sums, const Scales& scales, const TokenBlock& token, Floats total) {
    Floats block = (F.float_scales ? as<Floats>(sums) : to_floats(sums)) * scales.scale;
    if constexpr (F.offsets && kGroups == 1) {
      block = multiply_add(splat(as<float>(token.terms[kSumTerm])), scales.offset[0], block);
    } else if constexpr (F.offsets) {
      Ints offsets{};
      INFER_UNROLL for (size_t pair = 0; pair < kOffsetPairs; ++pair) {
        offsets = add_pair_products(offsets, scales.offset_pairs[pair], splat(token.terms[pair]));
      }
      block = multiply_add(to_floats(offsets), scales.offset[0], block);
    }
    return multiply_add(block, splat(token.scale), total);
  }

 private:
  INFER_INLINE static void interleave(Ints* sixteen) {
    struct Pairs {
      uint64_t at[8];
    };
    const auto [at] = load<Pairs>(sixteen);
    store(sixteen, Pairs{{at[0], at[4], at[1], at[5], at[2], at[6], at[3], at[7]}});
  }

  template <size_t Count>
  INFER_INLINE static Words ready(const RowWords<Count>& codes, size_t step) {
    return as<Words>(as<Bytes>(codes.at[step]) + static_cast<uint8_t>(Sums::kShift));
  }

  template <size_t Count>
  INFER_INLINE static Words ready(const ShiftedCodes<Count>& codes, size_t step) {
    return codes.at[step];
  }

  INFER_INLINE static void set_term(TokenBlock& block, size_t group, const Ints* codes) {
    Words lanes{};
    for (size_t v = 0; v < F.group / kLanes; ++v) lanes += as<Words>(codes[v]);
    const uint32_t both = sum_of((lane_numbers() & 2) == 0 ? lanes : lanes << 16);
    const auto front = static_cast<int16_t>(both);
    const auto back = static_cast<int16_t>((both - front) >> 16);
    if constexpr (Sums::kHasStart) block.terms[group] = Sums::start(front, back);
    if constexpr (F.offsets && kGroups == 1) {
      store(block.terms + kSumTerm, static_cast<float>(front + back));
    } else if constexpr (F.offsets) {
      auto* pair = reinterpret_cast<std::byte*>(&block.terms[group / 4 * 2 + group % 2]);
      store(pair + (group & 2), static_cast<int16_t>(front + back));
    }
  }

  /// With float scales, these and a block's sums are the bits of floats.
  INFER_INLINE static Ints group_scale(Words given, size_t group) {
    return F.float_scales ? as<Ints>(given) : Sums::group_scale(given, group % 4);
  }

  INFER_INLINE static Scales ready(const BlockScales& unpacked) {
    Scales scales{unpacked.scale};
    if constexpr (F.offsets) scales.offset[0] = unpacked.offset;
    INFER_UNROLL for (size_t pair = 0; pair != kOffsetPairs; ++pair) {
      scales.offset_pairs[pair] = as<Ints>(unpacked.group_offsets.at[pair / 2] >> pair % 2 * 8 & 0x00ff00ff);
    }
    return scales;
  }

  template <size_t Vectors>
  INFER_INLINE static Run add_step(Run sums, Words codes, const int8_t* activations, size_t step) {
    if constexpr (Vectors == 1 && requires { Sums::sole_step(sums, codes, activations, step); }) {
      return Sums::sole_step(sums, codes, activations, step);
    } else {
      return Sums::step(sums, codes, activations, step);
    }
  }

  template <size_t Tokens, size_t Vectors>
  INFER_INLINE static void add_group(size_t group, const TokenBlock* tokens, auto codes_of, auto scale_of,
                                     auto each_step, Ints (&sums)[Tokens][Vectors]) {
    const auto activations = [&](size_t t) INFER_INLINED { return tokens[t * kSliceBlocks].codes + group * F.group; };
    INFER_UNROLL for (size_t first = 0; first < kSteps; first += Sums::kRun) {
      Run run[Tokens][Vectors];
      INFER_UNROLL for (size_t step = first; step < first + Sums::kRun; ++step) {
        each_step(step);
        INFER_UNROLL for (size_t t = 0; t < Tokens; ++t) {
          Run start{};
          if constexpr (Sums::kHasStart) start = splat(tokens[t * kSliceBlocks].terms[group]);
          INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) {
            run[t][v] = add_step<Vectors>(step == first ? start : run[t][v], codes_of(step, v), activations(t), step);
          }
        }
      }
      INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) {
        INFER_UNROLL for (size_t t = 0; t < Tokens; ++t)
            add_run(sums[t][v], run[t][v], [&]() INFER_INLINED { return scale_of(v); });
      }
    }
  }

  INFER_INLINE static void add_run(Ints& sums, Run run, auto scale) {
    if constexpr (F.float_scales) {
      sums = as<Ints>(multiply_add(to_floats(Sums::widen(run)), as<Floats>(scale()), as<Floats>(sums)));
    } else if constexpr (kGroups > 1) {
      sums = pin(Sums::add_scaled(sums, run, scale()));
    } else {
      sums += Sums::widen(run);
    }
  }

#ifdef INFER_HAS_PAIR_DOT
  // A panel's even steps hold the front halves of two steps, and its odd ones the back halves. Sums go likewise by
  // pairs of tokens, and an odd last token is paired with itself.
  static constexpr size_t kTokensAtOnce = 2;

  INFER_INLINE static Words panel_codes(const auto& codes, size_t step) {
    const Words half = PairDot::codes(ready(codes, step / 2 * 2), ready(codes, step / 2 * 2 + 1), step % 2);
    return as<Words>(as<Bytes>(half) - static_cast<uint8_t>(F.zero));
  }

  template <size_t Tokens, size_t Count>
  INFER_INLINE static void add_panel_group(const PanelBlock& panel, size_t group, const TokenBlock* tokens,
                                           Ints (&sums)[Count][kPanelVectors]) {
    const auto activations = [&](size_t t) INFER_INLINED {
      return tokens[smaller(t, Tokens - 1) * kSliceBlocks].codes + group * F.group;
    };
    Ints run[Count][kPanelVectors] = {};
    INFER_UNROLL for (size_t step = 0; step < kSteps; step += 2) {
      INFER_UNROLL for (size_t t = 0; t < Count; ++t) {
        INFER_UNROLL for (size_t v = 0; v < kPanelVectors; ++v) {
          run[t][v] = PairDot::step(run[t][v], panel.codes[group][step + t % 2][v], activations(t / 2 * 2),
                                    activations(t / 2 * 2 + 1), step);
        }
      }
    }
    INFER_UNROLL for (size_t t = 0; t < Count; ++t) {
      INFER_UNROLL for (size_t v = 0; v < kPanelVectors; ++v) {
        add_run(sums[t][v], run[t][v], [&]() INFER_INLINED {
          return PairDot::join(panel.group_scales[group][v], panel.group_scales[group][v], t % 2);
        });
      }
    }
  }

  INFER_INLINE static Ints sums_of(const auto& sums, size_t t, size_t v) {
    return PairDot::join(sums[t / 2 * 2][v], sums[t / 2 * 2 + 1][v], t % 2);
  }
#else
  static constexpr size_t kTokensAtOnce = 1;

  INFER_INLINE static Words panel_codes(const auto& codes, size_t step) { return ready(codes, step); }

  template <size_t Tokens>
  INFER_INLINE static void add_panel_group(const PanelBlock& panel, size_t group, const TokenBlock* tokens,
                                           Ints (&sums)[Tokens][kPanelVectors]) {
    add_group(
        group, tokens, [&](size_t step, size_t v) INFER_INLINED { return panel.codes[group][step][v]; },
        [&](size_t v) INFER_INLINED { return panel.group_scales[group][v]; }, [](size_t /*step*/) {}, sums);
  }

  INFER_INLINE static Ints sums_of(const auto& sums, size_t t, size_t v) { return sums[t][v]; }
#endif
};

/// One slice of a strip's columns, unpacked.
template <class Product>
struct Panels {
  typename Product::PanelBlock at[kStripPanels][Product::kSliceBlocks];
};

/// Unpacks some blocks of a strip, and moves a prefetcher by a pace for each block of kLanes rows.
template <class Product>
using Fill = void (*)(Rows rows, size_t count, Prefetcher ahead, size_t pace, Panels<Product>& panels);

}  // namespace
}  // namespace infer::cpu
