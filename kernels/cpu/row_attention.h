// Attention over a list of cached rows, multiplied in floats. Each token of a sparse attention has a list of its own,
// so only the query heads of one token share what is read.
#pragma once

#include "kernels/cpu/float_attention.h"

namespace infer::cpu {
namespace {

/// A tile is kQueryStep queries by this many keys, or vectors of a value. AVX2 has only 16 registers.
constexpr size_t kRowTile = kLanes == 8 ? 2 : 4;
/// The values of this many rows stay in the first-level cache while every query's weights pass over them.
constexpr size_t kValueRows = 64;

/// Nibbles: the first features take the low half of each byte, and the others the high half.
template <class Element>
INFER_INLINE Floats load_features(const RowFormat& format, const std::byte* row, size_t feature) {
  if constexpr (std::is_same_v<Element, Nibble>) {
    const bool is_high = feature >= format.code_bytes;
    return load_elements<Nibble>(row + feature - (is_high ? format.code_bytes : 0), is_high ? 1 : 0);
  } else {
    return load_elements<Element>(row + feature * sizeof(Element), 0);
  }
}

inline void store_row(const RowFormat& format, const float* head, std::byte* row) {
  if (format.element == CacheElement::int4) {
    const auto put = [&](size_t i, int32_t code) {
      put_nibble(row[i % format.code_bytes], i / format.code_bytes, code);
    };
    store(row + format.code_bytes, round_to_nibbles(head, format.size, put));
  } else if (format.element == CacheElement::int8) {
    const auto put = [&](size_t i, int32_t code) { store(row + i, static_cast<int8_t>(code)); };
    store(row + format.code_bytes, round_to_bytes(head, format.size, put));
  } else if (format.element == CacheElement::f16) {
    for (size_t i = 0; i < format.size; i += kLanes)
      store_halves(row + 2 * i, smaller(splat(kLargestHalf), larger(splat(-kLargestHalf), load<Floats>(head + i))));
  } else {
    __builtin_memcpy(row, head, format.code_bytes);
  }
}

INFER_INLINE void prefetch_row(const RowFormat& format, const std::byte* row) {
  for (size_t at = 0; at < format.code_bytes; at += kCacheLine) prefetch(reinterpret_cast<uintptr_t>(row) + at);
}

/// With kLanes vectors, lane i becomes the sum of vector i.
template <size_t Count = kLanes>
INFER_INLINE Floats sums_of(const Floats* vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    const Floats a = sums_of<Count / 2>(vectors);
    const Floats b = sums_of<Count / 2>(vectors + Count / 2);
    return [&]<size_t... Lane>(std::index_sequence<Lane...>) INFER_INLINED {
      return shuffle<(2 * Lane)...>(a, b) + shuffle<(2 * Lane + 1)...>(a, b);
    }
    (std::make_index_sequence<kLanes>());
  }
}

template <class Element>
INFER_INLINE void score_tile(const RowScores& work, size_t first_query, size_t first_key) {
  const size_t size = work.format.size;
  const float* queries = work.queries + first_query * size;
  Floats sums[kQueryStep * kRowTile] = {};
  INFER_ROLLED for (size_t i = 0; i < size; i += kLanes) {
    Floats keys[kRowTile];
    INFER_UNROLL for (size_t k = 0; k < kRowTile; ++k) keys[k] =
        load_features<Element>(work.format, work.keys[first_key + k], i);
    INFER_UNROLL for (size_t q = 0; q < kQueryStep; ++q) {
      const Floats query = pin(load<Floats>(queries + q * size + i));
      INFER_UNROLL for (size_t k = 0; k < kRowTile; ++k) sums[q * kRowTile + k] =
          pin(multiply_add(query, keys[k], sums[q * kRowTile + k]));
    }
  }
  float scores[kQueryStep * kRowTile];
  INFER_UNROLL for (size_t i = 0; i < kQueryStep * kRowTile; i += kLanes) store(scores + i, sums_of(sums + i));
  INFER_UNROLL for (size_t q = 0; q < kQueryStep; ++q) __builtin_memcpy(
      work.scores + (first_query + q) * kChunkRows + first_key, scores + q * kRowTile, kRowTile * sizeof(float));
}

/// Integers' scales apply to scores and weights, which keeps them out of both products.
inline void apply_row_scales(const RowScores& work, const RowFormat& format, const std::byte* const* rows) {
  if (!is_scaled(format.element)) return;
  alignas(64) float scales[kChunkRows] = {};
  for (size_t i = 0; i < work.count; ++i) scales[i] = load<float>(rows[i] + format.code_bytes);
  for (float* scores = work.scores; scores != work.scores + work.query_count * kChunkRows; scores += kChunkRows) {
    for (size_t i = 0; i < work.count; i += kLanes)
      store(scores + i, load<Floats>(scores + i) * load<Floats>(scales + i));
  }
}

inline void score_rows(const RowScores& given) {
  const RowScores work = given;  // a copy, which the stores cannot alias
  with_float_element(work.format.element, [&]<class Element>() {
    for (size_t key = 0; key < work.count; key += kRowTile) {
      for (size_t k = 0; k < kRowTile; ++k) prefetch_row(work.format, work.keys[key + kRowsAhead - kRowTile + k]);
      for (size_t query = 0; query < work.query_count; query += kQueryStep) score_tile<Element>(work, query, key);
    }
  });
  apply_row_scales(work, work.format, work.keys);
}

/// Adds the rows in `rows` to some features of kQueryStep softmaxes. The same features of later rows are prefetched.
template <class Element, size_t Vectors>
INFER_INLINE void add_value_tile(const RowAttention& work, size_t first_query, size_t feature, Visible rows) {
  const size_t stride = kSoftmaxHeader + work.format.size;
  float* const results = work.softmaxes + first_query * stride + kSoftmaxHeader + feature;
  const float* const weights = work.scoring.scores + first_query * kChunkRows;
  Floats sums[kQueryStep][Vectors];
  INFER_UNROLL for (size_t q = 0; q < kQueryStep; ++q) {
    INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) sums[q][v] = load<Floats>(results + q * stride + v * kLanes);
  }
  INFER_ROLLED for (size_t row = rows.begin; row < rows.end; ++row) {
    const auto later = reinterpret_cast<uintptr_t>(work.values[smaller(row + kValueRows, work.scoring.count)]);
    INFER_UNROLL for (size_t at = 0; at < Vectors * kLanes * kElementBits<Element> / 8; at += kCacheLine)
        prefetch(later + feature * kElementBits<Element> / 8 + at);
    Floats values[Vectors];
    INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) values[v] =
        load_features<Element>(work.format, work.values[row], feature + v * kLanes);
    INFER_UNROLL for (size_t q = 0; q < kQueryStep; ++q) {
      const Floats weight = splat(weights[q * kChunkRows + row]);
      INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) sums[q][v] = pin(multiply_add(weight, values[v], sums[q][v]));
    }
  }
  INFER_UNROLL for (size_t q = 0; q < kQueryStep; ++q) {
    INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) store(results + q * stride + v * kLanes, sums[q][v]);
  }
}

template <class Element, size_t Vectors = kRowTile>
void add_values(const RowAttention& given, Visible rows, size_t feature = 0) {
  const RowAttention work = given;
  for (; feature + Vectors * kLanes <= work.format.size; feature += Vectors * kLanes) {
    for (size_t query = 0; query < work.scoring.query_count; query += kQueryStep)
      add_value_tile<Element, Vectors>(work, query, feature, rows);
  }
  if constexpr (Vectors * kLanes > kHeadStep) add_values<Element, Vectors / 2>(work, rows, feature);
}

inline void attend_to_rows(const RowAttention& work) {
  const RowScores& scoring = work.scoring;
  const auto count = static_cast<uint32_t>(scoring.count);
  const size_t stride = kSoftmaxHeader + work.format.size;
  score_rows(scoring);
  __builtin_memset(work.softmaxes, 0, scoring.query_count * stride * sizeof(float));
  const size_t first_values = smaller<size_t>(count, kValueRows);
  const Visible span = {0, static_cast<uint32_t>((count + kLanes - 1) / kLanes * kLanes)};
  for (size_t q = 0; q < scoring.query_count; ++q) {
    for (size_t row = q; row < first_values; row += scoring.query_count) prefetch_row(work.format, work.values[row]);
    weigh(scoring.scores + q * kChunkRows, span, {0, count}, work.softmaxes + q * stride);
  }
  apply_row_scales(scoring, work.format, work.values);
  for (uint32_t first = 0; first < count; first += kValueRows) {
    with_float_element(work.format.element, [&]<class Element>() {
      add_values<Element>(work, {first, smaller<uint32_t>(first + kValueRows, count)});
    });
  }
}

inline void sum_positive(const float* scores, const float* weights, size_t heads, size_t count, float* output) {
  for (size_t i = 0; i < count; i += kLanes) {
    Floats sum{};
    for (size_t head = 0; head < heads; ++head) {
      const Floats positive = larger(Floats{}, load<Floats>(scores + head * kChunkRows + i));
      sum = multiply_add(positive, splat(weights != nullptr ? weights[head] : 1.0F), sum);
    }
    store_some(output + i, sum, count - i);
  }
}

constexpr RowKernels kRowKernels = {store_row, score_rows, attend_to_rows, sum_positive};

}  // namespace
}  // namespace infer::cpu
