// Attention over one chunk of a paged cache, multiplied in floats.
#pragma once

#include "kernels/cpu/cache_page.h"

namespace infer::cpu {
namespace {

/// out[row][column] += sum over k in `depth` of in[row][k] * matrix[k][column]
struct BandProduct {
  const float* in;
  size_t in_stride;
  const std::byte* matrix;
  size_t height;  ///< of the whole matrix
  Visible depth;
  float* out;
  size_t out_stride;
  const std::byte* next;  ///< the matrix to prefetch

  /// For `Rows` rows and the columns [column, end), which are whole bands.
  template <size_t Rows>
  void run(CacheElement element, size_t column, size_t end) const {
    with_float_element(element, [&]<class Element>() { run_of<Element, Rows>(column, end); });
  }

  template <class Element, size_t Rows,
            size_t Vectors = (Rows == 1   ? 8
                              : Rows == 2 ? 4
                                          : 2)>
  void run_of(size_t column, size_t end) const {
    for (; column + Vectors * kLanes <= end; column += Vectors * kLanes) tile<Element, Rows, Vectors>(column);
    if constexpr (Vectors * kLanes > kBand) run_of<Element, Rows, Vectors / 2>(column, end);
  }

  template <class Element, size_t Rows, size_t Vectors>
  INFER_INLINE void tile(size_t first) const {
    Floats sums[Rows][Vectors];
    size_t starts[Vectors];
    INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) {
      const size_t in_band = Vectors * kLanes < kBand ? first % kBand + v * kLanes : v * kLanes % kBand;
      starts[v] = byte_of<Element>((first + v * kLanes - in_band) * height, 0, in_band);
      INFER_UNROLL for (size_t r = 0; r < Rows; ++r) sums[r][v] =
          load<Floats>(out + r * out_stride + first + v * kLanes);
    }
    const auto add = [&](size_t k, auto factor_of) INFER_INLINED {
      Floats columns[Vectors];
      INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) columns[v] =
          load_elements<Element>(matrix + starts[v] + byte_of<Element>(0, k, 0), k);
      INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
        const Floats factor = factor_of(in + r * in_stride);
        INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) sums[r][v] =
            pin(multiply_add(factor, columns[v], sums[r][v]));
      }
    };
    constexpr size_t kInLine = 8 * kCacheLine / kElementBits<Element> / kBand;  // a band's rows in a cache line
    constexpr size_t kAtOnce = larger(kInLine, kBroadcastRun);
    constexpr size_t kBands = (Vectors * kLanes + kBand - 1) / kBand;
    size_t k = depth.begin;
    for (; k + kAtOnce <= depth.end; k += kAtOnce) {
      INFER_UNROLL for (size_t line = 0; line < kBands * kAtOnce / kInLine;
                        ++line) {  // in address order, as much as is being read
        prefetch(reinterpret_cast<uintptr_t>(next + starts[0] +
                                             (k * kBands + line * kInLine) * kBand * kElementBits<Element> / 8));
      }
      INFER_UNROLL for (size_t i = 0; i < kAtOnce; ++i) {
        add(k + i, [&](const float* row) INFER_INLINED { return broadcast(row + k, i); });
      }
    }
    INFER_ROLLED for (; k < depth.end; ++k) add(k, [&](const float* row) INFER_INLINED { return splat(row[k]); });
    float* const results = out + first;
    const size_t stride = out_stride;
    INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
      INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) store(results + r * stride + v * kLanes, sums[r][v]);
    }
  }
};

/// Turns the scores in `span` into weights, zero outside `visible`, and fills in the softmax's header.
inline void weigh(float* scores, Visible span, Visible visible, float* header) {
  if (visible.begin >= visible.end) visible = {span.end, span.end};
  for (size_t i = span.begin; i < visible.begin; ++i) scores[i] = -kInfinity;
  for (size_t i = visible.end; i < span.end; ++i) scores[i] = -kInfinity;
  Floats peaks = splat(-__FLT_MAX__);
  for (size_t i = span.begin; i < span.end; i += kLanes) peaks = larger(peaks, load<Floats>(scores + i));
  const float peak = largest_of(peaks);
  Floats sums{};
  for (size_t i = span.begin; i < span.end; i += kLanes) {
    const Floats weights = exp_of_negative(load<Floats>(scores + i) - peak);
    store(scores + i, weights);
    sums += weights;
  }
  header[0] = peak;
  header[1] = sum_of(sums);
}

/// A position that only some of the rows see has weight zero in the others, which leaves their sums as they are.
template <size_t Rows>
void attend_rows(const AttentionChunk& chunk, size_t first_row) {
  const CachedHead& head = chunk.head;
  const size_t size = head.size;
  const size_t stride = kSoftmaxHeader + size;
  float* softmaxes = chunk.softmaxes + first_row * stride;
  __builtin_memset(softmaxes, 0, Rows * stride * sizeof(float));
  const Visible seen = {chunk.visible[first_row].begin, chunk.visible[first_row + Rows - 1].end};
  if (seen.begin >= seen.end) return;

  const Visible bands = {static_cast<uint32_t>(seen.begin / kBand * kBand),
                         static_cast<uint32_t>((seen.end + kBand - 1) / kBand * kBand)};
  const size_t first_page = seen.begin / kPagePositions;
  const size_t last_page = (seen.end - 1) / kPagePositions;
  const auto keys = [&](size_t page) { return chunk.pages[page] + head.keys.elements; };
  const auto values = [&](size_t page) {
    return head.values_are_keys ? reinterpret_cast<const std::byte*>(chunk.scratch + page * kPagePositions * size)
                                : chunk.pages[page] + head.values.elements;
  };
  const auto within = [](Visible range, size_t page) -> Visible {
    const auto start = static_cast<uint32_t>(page * kPagePositions);
    return {larger(range.begin, start) - start, smaller<uint32_t>(range.end - start, kPagePositions)};
  };

  alignas(64) float scores[Rows][kChunkPositions];
  for (auto& row : scores) __builtin_memset(row + bands.begin, 0, (bands.end - bands.begin) * sizeof(float));
  for (size_t page = first_page; page <= last_page; ++page) {
    const BandProduct product = {.in = chunk.queries + first_row * size,
                                 .in_stride = size,
                                 .matrix = keys(page),
                                 .height = size,
                                 .depth = {0, static_cast<uint32_t>(size)},
                                 .out = &scores[0][page * kPagePositions],
                                 .out_stride = kChunkPositions,
                                 .next = page < last_page ? keys(page + 1) : values(first_page)};
    product.run<Rows>(head.keys.element, within(bands, page).begin, within(bands, page).end);
  }
  // Integers' scales apply to scores and weights, which keeps them out of both products.
  const auto apply_scales = [&](size_t which) INFER_INLINED {
    const CachedPart& part = which == 0 ? head.keys : head.values;
    for (size_t i = bands.begin; is_scaled(part.element) && i < bands.end; i += kLanes) {
      const auto scales = load<Floats>(scales_of(chunk.pages[i / kPagePositions], part) + i % kPagePositions);
      INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
        const auto unscaled = load<Floats>(scores[r] + i);
        // An unused slot's scale may be anything. Its score is masked later, but its zero weight must stay zero.
        store(scores[r] + i, which == 0 ? unscaled * scales : unscaled == 0 ? unscaled : unscaled * scales);
      }
    }
  };
  apply_scales(0);
  for (size_t r = 0; chunk.softcap != 0 && r < Rows; ++r) {
    for (size_t i = bands.begin; i < bands.end; i += kLanes)
      store(scores[r] + i, tanh(load<Floats>(scores[r] + i) * (1 / chunk.softcap)) * chunk.softcap);
  }
  for (size_t r = 0; chunk.biases != nullptr && r < Rows; ++r) {
    const float* biases = chunk.biases + (first_row + r) * kChunkPositions;
    for (size_t i = bands.begin; i < bands.end; i += kLanes)
      store(scores[r] + i, load<Floats>(scores[r] + i) + load<Floats>(biases + i));
  }
  for (size_t r = 0; r < Rows; ++r) weigh(scores[r], bands, chunk.visible[first_row + r], softmaxes + r * stride);
  apply_scales(1);
  for (size_t page = first_page; page <= last_page; ++page) {
    const BandProduct product = {
        .in = &scores[0][page * kPagePositions],
        .in_stride = kChunkPositions,
        .matrix = values(page),
        .height = kPagePositions,
        .depth = within(seen, page),
        .out = softmaxes + kSoftmaxHeader,
        .out_stride = stride,
        .next = page < last_page ? values(page + 1) : keys(first_row + Rows < chunk.rows ? first_page : kChunkPages)};
    product.run<Rows>(head.values_are_keys ? CacheElement::f32 : head.values.element, 0, size);
  }
}

inline void attend_in_floats(const AttentionChunk& chunk) {
  for_pages_of_shared_keys(chunk, [&](const std::byte* keys, float* values) {
    with_float_element(chunk.head.keys.element,
                       [&]<class Element>() { keys_as_floats<Element>(keys, chunk.head.size, values); });
  });
  Tiles(chunk.rows, kFloatTileRows).each([&](size_t first, size_t rows) {
    with_count<kFloatTileRows>(rows, [&]<size_t Rows>() { attend_rows<Rows>(chunk, first); });
  });
}

constexpr AttentionKernel kFloatAttention = {nullptr, store_position, attend_in_floats};

}  // namespace
}  // namespace infer::cpu
