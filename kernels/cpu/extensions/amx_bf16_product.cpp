// BF16 weights times activations rounded to BF16, with AMX. Tiles of weights are loaded straight from the file.
// AMX rounds its sums as no vector instruction does, so even a single token goes this way.
#include "kernels/cpu/isa/amx.h"
#include "kernels/cpu/rows.h"

namespace infer::cpu {
namespace {

/// Tokens lie in bands of this many, the last narrower, as [band][pair of columns][token].
constexpr size_t kBandTokens = kLanes;

/// A tile is always loaded whole, so it reads a little past a narrow band.
size_t prepared_bytes(size_t columns) { return columns * sizeof(BFloat) + sizeof(Words); }

void prepare(const float* input, size_t columns, size_t token, size_t tokens, std::byte* prepared) {
  const size_t first = token - token % kBandTokens;
  const size_t width = smaller(kBandTokens, tokens - first);
  uint32_t* pairs = reinterpret_cast<uint32_t*>(prepared) + first * columns / 2 + token - first;
  for (size_t column = 0; column < columns; column += 2 * kLanes) {
    uint32_t rounded[kLanes];
    store(rounded, to_bfloats(load<Floats>(input + column), load<Floats>(input + column + kLanes)));
    INFER_UNROLL for (size_t i = 0; i < kLanes; ++i) pairs[(column / 2 + i) * width] = rounded[i];
  }
}

/// Stores a tile of sums, which has a row for each row of weights, as the totals of `count` tokens.
template <int Tile>
void store_totals(size_t count, float* totals) {
  Floats sums[amx::kRows];
  amx::store<Tile>(sums, sizeof(Floats));
  const auto tokens = Rows{reinterpret_cast<const std::byte*>(sums), sizeof(Floats)}.words<kLanes>(0);
  for (size_t t = 0; t < count; ++t) store(totals + t * kStripRows, tokens.at[t]);
}

/// Multiplies one or two bands. Tiles 0 to 3 are sums, 4 and 5 weights, and 6 and 7 tokens.
template <bool HasTwo>
void multiply_bands(const std::byte* strip, size_t row_bytes, const std::byte* bands, size_t tokens,
                    StreamPrefetcher& ahead, size_t pace, float* totals) {
  constexpr auto kFactors = amx::Factors::bfloats;
  const size_t first = smaller(tokens, kBandTokens);
  const size_t second = tokens - first;
  amx::zero<0>(), amx::zero<1>(), amx::zero<2>(), amx::zero<3>();
  for (size_t offset = 0; offset < row_bytes; offset += sizeof(Words)) {
    amx::load<6>(bands + offset * first, 4 * first);
    amx::load<4>(strip + offset, row_bytes);
    amx::add_products<kFactors, 0, 4, 6>();
    amx::load<5>(strip + amx::kRows * row_bytes + offset, row_bytes);
    amx::add_products<kFactors, 1, 5, 6>();
    if constexpr (HasTwo) {
      amx::load<7>(bands + first * row_bytes + offset * second, 4 * second);
      amx::add_products<kFactors, 2, 4, 7>();
      amx::add_products<kFactors, 3, 5, 7>();
    }
    INFER_ROLLED for (size_t line = 0; line < pace; ++line) ahead.advance<1>(kCacheLine);
  }
  store_totals<0>(first, totals);
  store_totals<1>(first, totals + kLanes);
  if constexpr (HasTwo) {
    store_totals<2>(second, totals + first * kStripRows);
    store_totals<3>(second, totals + first * kStripRows + kLanes);
  }
}

void multiply(const std::byte* strip, size_t columns, const std::byte* prepared, size_t tokens, float* totals,
              float* /*scratch*/) {
  static constexpr amx::Shapes kShapes = {.row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                                          .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
  const size_t row_bytes = columns * sizeof(BFloat);
  const size_t passes = (tokens + 2 * kBandTokens - 1) / (2 * kBandTokens);
  StreamPrefetcher ahead{reinterpret_cast<uintptr_t>(strip + kStripRows * row_bytes)};
  amx::configure(kShapes);
  for (size_t t = 0; t < tokens; t += 2 * kBandTokens) {
    const size_t count = smaller(tokens - t, 2 * kBandTokens);
    (count > kBandTokens ? multiply_bands<true>
                         : multiply_bands<false>)(strip, row_bytes, prepared + t * row_bytes, count, ahead,
                                                  (kStripRows + passes - 1) / passes, totals + t * kStripRows);
  }
  amx::release();
}

}  // namespace

constinit const ProductKernel amx_bf16_product = {prepared_bytes, prepare, multiply};

}  // namespace infer::cpu
