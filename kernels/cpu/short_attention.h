// Attention within a short text that needs no cache, straight from the rows of its queries, keys and values.
// Each query has a lane of its own, so its softmax goes down the keys, and nothing is summed across lanes.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/rows.h"

namespace infer::cpu {
namespace {

/// At most Vectors x kLanes queries.
template <size_t Vectors>
class ShortTile {
 public:
  INFER_INLINE ShortTile(const ShortText& text, size_t first)
      : text_(text),
        first_(first),
        count_(smaller(text.tokens - first, kQueries)),
        begin_(text.visible[first].begin),
        end_(text.visible[first + count_ - 1].end) {}

  [[gnu::noinline]] void run() {
    load_queries();
    for (size_t key = begin_; key < end_; key += kRows) score(key);
    if (text_.visible[first_ + count_ - 1].begin != begin_ || text_.visible[first_].end != end_) mask();
    weigh();
    for (size_t query = 0; query < count_; query += kRows) {
      for (size_t feature = 0; feature < text_.head_size; feature += 2 * kLanes) add_values(query, feature);
    }
  }

 private:
  static constexpr size_t kQueries = Vectors * kLanes;
  /// Keys or queries at once, each with two vectors of sums.
  static constexpr size_t kRows = smaller<size_t>(kRegisters / 4, kQueries);

  INFER_INLINE void load_queries() {
    for (size_t feature = 0; feature < text_.head_size; feature += kLanes) {
      INFER_ROLLED for (size_t v = 0; v < Vectors; ++v) {
        Floats square[kLanes];
        INFER_UNROLL for (size_t i = 0; i < kLanes; ++i) {
          const size_t token = first_ + smaller(v * kLanes + i, count_ - 1);
          square[i] = load<Floats>(text_.queries + token * text_.query_stride + feature) * text_.scale;
        }
        const auto turned = Rows{reinterpret_cast<const std::byte*>(square), sizeof(Floats)}.words<kLanes>(0);
        INFER_UNROLL for (size_t i = 0; i < kLanes; ++i) queries_[feature + i][v] = as<Floats>(turned.at[i]);
      }
    }
  }

  INFER_INLINE void score(size_t first_key) {
    const float* keys[kRows];
    INFER_UNROLL for (size_t r = 0; r < kRows; ++r) keys[r] =
        text_.keys + smaller<size_t>(first_key + r, end_ - 1) * text_.key_stride;
    Floats sums[kRows][Vectors] = {};
    INFER_ROLLED for (size_t feature = 0, size = text_.head_size; feature < size; feature += 4) {
      INFER_UNROLL for (size_t i = 0; i < 4; ++i) {
        INFER_UNROLL for (size_t r = 0; r < kRows; ++r) {
          const Floats key = broadcast(keys[r] + feature, i);
          INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) sums[r][v] =
              pin(multiply_add(queries_[feature + i][v], key, sums[r][v]));
        }
      }
    }
    INFER_UNROLL for (size_t r = 0; r < kRows; ++r) {
      INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) weights_[first_key + r][v] = sums[r][v];
    }
  }

  INFER_INLINE void mask() {
    for (size_t v = 0; v < Vectors; ++v) {
      Words begins{};
      Words counts{};
      for (size_t i = 0; i < kLanes; ++i) {
        const Visible own = text_.visible[first_ + smaller(v * kLanes + i, count_ - 1)];
        begins[i] = own.begin;
        counts[i] = own.end - own.begin;
      }
      for (uint32_t key = begin_; key < end_; ++key)
        weights_[key][v] = key - begins < counts ? weights_[key][v] : splat(-kInfinity);
    }
  }

  INFER_INLINE void weigh() {
    constexpr float kNegligible = -40;  // leaving these out avoids subnormal products, which are slow
    Floats peaks[Vectors];
    Floats sums[Vectors] = {};
    INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) peaks[v] = splat(-__FLT_MAX__);
    for (size_t key = begin_; key < end_; ++key) {
      INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) peaks[v] = larger(peaks[v], weights_[key][v]);
    }
    for (size_t key = begin_; key < end_; ++key) {
      INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) {
        const Floats x = weights_[key][v] - peaks[v];
        sums[v] += weights_[key][v] = x < kNegligible ? Floats{} : exp_of_negative(x);
      }
    }
    INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) store(factors_ + v * kLanes, 1 / sums[v]);
  }

  INFER_INLINE void add_values(size_t first_query, size_t feature) {
    Floats sums[kRows][2] = {};
    const float* values = text_.values + begin_ * text_.key_stride + feature;
    INFER_ROLLED for (size_t key = begin_; key < end_; ++key, values += text_.key_stride) {
      const Floats halves[] = {load<Floats>(values), load<Floats>(values + kLanes)};
      INFER_UNROLL for (size_t r = 0; r < kRows; ++r) {
        const Floats weight = broadcast(reinterpret_cast<const float*>(weights_[key]) + first_query, r);
        INFER_UNROLL for (size_t v = 0; v < 2; ++v) sums[r][v] = pin(multiply_add(halves[v], weight, sums[r][v]));
      }
    }
    INFER_UNROLL for (size_t r = 0; r < kRows; ++r) {
      if (first_query + r >= count_) break;
      float* output = text_.output + (first_ + first_query + r) * text_.query_stride + feature;
      INFER_UNROLL for (size_t v = 0; v < 2; ++v) store(output + v * kLanes, sums[r][v] * factors_[first_query + r]);
    }
  }

  const ShortText text_;
  const size_t first_, count_;
  const uint32_t begin_, end_;  ///< of the keys that any of them sees
  Floats queries_[ShortText::kLargestHead][Vectors];
  Floats weights_[ShortText::kMostTokens + kRows][Vectors];
  float factors_[kQueries];
};

inline void attend_within(const ShortText& text) {
  size_t first = 0;
  for (; first + kLanes < text.tokens; first += 2 * kLanes) ShortTile<2>(text, first).run();
  if (first < text.tokens) ShortTile<1>(text, first).run();
}

}  // namespace
}  // namespace infer::cpu
