// Attention over one chunk of a paged cache, multiplied in 16-bit integers. An instruction takes twice as many of those
// as of floats, and their sums are exact.
//
// Queries, keys and a chunk's weights are scaled to the Euclidean norm kNorm, and values to the peak kValuePeak. By the
// Cauchy-Schwarz inequality, no sum of products can then overflow 32 bits. An 8-bit cache is widened as it is read.
//
// Both matrices of a page hold pairs that one instruction multiplies and adds. Keys are [pair of neighbouring
// features][position]. Values are [pair of positions half a page apart][feature]. Each is cut into bands as wide
// as a tile, stored one after the other, so that a tile reads in address order.
#pragma once

#include "kernels/cpu/attention.h"
#include "kernels/cpu/rows.h"

namespace infer::cpu {
namespace {

constexpr float kNorm = INT16_MAX;
constexpr float kValuePeak = 4095;
static_assert(kChunkPositions == 16 * 16 && (16 * double{kNorm} + kChunkPositions / 2.0) * kValuePeak < INT32_MAX);

constexpr size_t kHalfPage = kPagePositions / 2;
constexpr size_t kAttentionTileRows = 6;
constexpr size_t kAttentionTileColumns = kAttentionTileVectors * kLanes;
constexpr float kLog2OfE = 1.44269504F;

/// Where a column of a matrix of pairs lies, in elements.
struct PairColumn {
  size_t first, stride;

  INFER_INLINE PairColumn(size_t column, size_t depth, size_t width) {
    const size_t band = column / kAttentionTileColumns * kAttentionTileColumns;
    first = 2 * (band * depth + column - band);
    stride = 2 * smaller(kAttentionTileColumns, width - band);
  }
};

/// What codes must be multiplied by, if the squares of the numbers that they stand for have these sums. It is never 0.
INFER_INLINE float unit_for(Floats squares) { return __builtin_sqrtf(sum_of(squares) + 1e-30F) * (1 / kNorm); }

inline float unit_for(const float* head, size_t head_size) {
  Floats squares{};
  for (size_t i = 0; i < head_size; i += kLanes)
    squares = multiply_add(load<Floats>(head + i), load<Floats>(head + i), squares);
  return unit_for(squares);
}

/// Calls put(feature, code) in order.
INFER_INLINE void round_head(const float* head, size_t head_size, float factor, auto put) {
  for (size_t i = 0; i < head_size; i += kLanes) {
    int32_t codes[kLanes];
    store(codes, round_to_ints(load<Floats>(head + i) * factor));
    for (size_t lane = 0; lane < kLanes; ++lane) put(i + lane, codes[lane]);
  }
}

/// Leaves the codes in the first half of the query's memory, and their unit after them.
inline void round_query(float* query, size_t head_size) {
  using Codes [[gnu::vector_size(2 * kLanes)]] = int16_t;
  const float unit = unit_for(query, head_size);
  for (size_t i = 0; i < head_size; i += kLanes)
    store(query + i / 2, __builtin_convertvector(round_to_ints(load<Floats>(query + i) * (1 / unit)), Codes));
  query[head_size / 2] = unit * kLog2OfE;
}

template <class Element>
void store_pairs(const float* key, const float* value, size_t head_size, size_t slot, std::byte* page) {
  constexpr bool kIsByte = sizeof(Element) == 1;
  const float unit = unit_for(key, head_size);
  const Scaling of_key = kIsByte ? scale_to_peak(key, head_size, INT8_MAX) : Scaling{unit, 1 / unit};
  const Scaling of_value = scale_to_peak(value, head_size, kIsByte ? INT8_MAX : kValuePeak);
  const_cast<float*>(scales_of<Element>(page, head_size, 0))[slot] = of_key.scale;
  const_cast<float*>(scales_of<Element>(page, head_size, 1))[slot] = of_value.scale;
  auto* keys = reinterpret_cast<Element*>(page);
  const PairColumn position(slot, head_size / 2, kPagePositions);
  round_head(key, head_size, of_key.inverse, [&](size_t i, int32_t code) {
    keys[position.first + i / 2 * position.stride + i % 2] = static_cast<Element>(code);
  });
  Element* values = keys + head_size * kPagePositions;
  round_head(value, head_size, of_value.inverse, [&](size_t i, int32_t code) {
    const PairColumn feature(i, kHalfPage, head_size);
    values[feature.first + slot % kHalfPage * feature.stride + slot / kHalfPage] = static_cast<Element>(code);
  });
}

INFER_INLINE Ints load_pairs(const int16_t* from) { return load<Ints>(from); }
INFER_INLINE Ints load_pairs(const int8_t* from) { return load_byte_pairs(from); }

/// One page's keys or values.
struct PagePart {
  const std::byte* pairs;
  uintptr_t later;  ///< where a tile that is not alone prefetches meanwhile, in the next chunk
};

/// out[row][column] = units[row] * the sum over k of in[row][k] . matrix[k][column], where those are pairs.
/// The matrix is cut across into `count` parts of `depth` rows. IsAlone says that no other tile reads this chunk. Such
/// a tile outruns memory, so like a StreamPrefetcher it asks twice for each line, shortly before it is needed.
template <class Element, bool IsAlone>
struct PairProduct {
  const void* in;
  size_t in_stride;  ///< in pairs
  const float* units;
  const PagePart* parts;
  size_t share;  ///< this many bytes are prefetched for each cache line that is read
  size_t count, depth, width;
  float* out;
  size_t out_stride;
  const float* scales = nullptr;  ///< if given, further factors by column
  Floats* peaks = nullptr;        ///< with scales: by row, what is raised to each lane's largest result

  template <size_t Rows, size_t Vectors = kAttentionTileVectors>
  [[gnu::noinline]] void run(size_t column = 0) const {
    for (; column + Vectors * kLanes <= width; column += Vectors * kLanes) tile<Rows, Vectors>(column);
    if constexpr (Vectors * kLanes > kHeadStep) {
      if (column < width) run<Rows, Vectors / 2>(column);
    }
  }

  template <size_t Rows, size_t Vectors>
  INFER_INLINE void tile(size_t column) const {
    constexpr size_t kBytes = 2 * sizeof(Element) * Vectors * kLanes;
    const size_t pace = kBytes * share / kCacheLine;
    const size_t part_bytes = 2 * sizeof(Element) * width * depth;
    const size_t lead = smaller<size_t>(part_bytes, 8192);
    const PairColumn own(column, depth, width);
    Ints sums[Rows][Vectors] = {};
    const auto* factors = static_cast<const std::byte*>(in);
    for (const PagePart* part = parts; part != parts + count; ++part) {
      const Element* pairs = reinterpret_cast<const Element*>(part->pairs) + own.first;
      const Element* const end = pairs + depth * own.stride;
      Prefetcher later{part->later + column / (Vectors * kLanes) * depth * pace};
      const uintptr_t part_end = reinterpret_cast<uintptr_t>(part->pairs) + part_bytes;
      const uintptr_t gap = reinterpret_cast<uintptr_t>(part[1].pairs) - part_end;
      const auto ask = [&](size_t distance) INFER_INLINED {
        const uintptr_t address = reinterpret_cast<uintptr_t>(pairs) + distance;
        Prefetcher{address < part_end ? address : address + gap}.spread<kBytes, 1>(0);
      };
      INFER_ROLLED for (; pairs != end; pairs += own.stride, factors += 4) {
        if constexpr (IsAlone) {
          ask(lead);
          ask(lead / 4);
        } else {
          pace > kCacheLine ? later.advance<lines_of(kBytes)>(pace) : later.advance<1>(pace);
        }
        Ints columns[Vectors];
        INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) columns[v] = load_pairs(pairs + 2 * v * kLanes);
        INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
          const Ints factor = splat(load<int32_t>(factors + 4 * r * in_stride));
          INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) {
            sums[r][v] = pin(add_pair_products(sums[r][v], factor, columns[v]));
          }
        }
      }
    }
    scales != nullptr ? finish<true>(sums, column) : finish<false>(sums, column);
  }

  template <bool HasScales, size_t Rows, size_t Vectors>
  INFER_INLINE void finish(const Ints (&sums)[Rows][Vectors], size_t column) const {
    const PairProduct own = *this;  // a copy, which the stores cannot alias
    INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
      const float unit = own.units[r];
      Floats peak = HasScales ? own.peaks[r] : Floats{};
      INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) {
        Floats result = to_floats(sums[r][v]) * unit;
        if constexpr (HasScales) result *= load<Floats>(own.scales + column + v * kLanes);
        peak = larger(peak, result);
        store(own.out + r * own.out_stride + column + v * kLanes, result);
      }
      if constexpr (HasScales) own.peaks[r] = peak;
    }
  }
};

/// 2^x for x from -126 to 0, within 4 millionths of itself, and NaN for NaN.
INFER_INLINE Floats rough_exp2(Floats x) {
  const Floats fraction = above_floor(x);
  Floats series = splat(0.01342668F);
  constexpr float kTerms[] = {0.05224247F, 0.24128021F, 0.69304484F, 1};
  INFER_UNROLL for (const float term : kTerms) series = multiply_add(series, fraction, splat(term));
  return times_two_to_floor(series, x);
}

/// Caps a row's scores if `cap` is not 0, masks those that are not visible, and gives each lane's largest.
[[gnu::noinline]] inline Floats cap_and_mask(float* scores, size_t count, float cap, Visible visible) {
  Floats peaks = splat(-__FLT_MAX__);
  for (uint32_t i = 0; i < count; i += kLanes) {
    auto score = load<Floats>(scores + i);
    if (cap != 0) score = tanh(score * (1 / cap)) * cap;
    const Words places = as<Words>(lane_numbers()) + (i - visible.begin);
    score = places < visible.end - visible.begin ? score : splat(-kInfinity);
    peaks = larger(peaks, score);
    store(scores + i, score);
  }
  return peaks;
}

/// A few rows of a chunk, over the pages that any of them sees. A position that only some of them see has weight zero
/// in the others, which leaves their sums as they are. Rows take turns within each pass, to hide each other's latency.
template <class Element, size_t Rows>
class AttentionTile {
 public:
  INFER_INLINE AttentionTile(const AttentionChunk& chunk, size_t first_row)
      : chunk_(chunk), size_(chunk.head_size), first_row_(first_row), visible_(chunk.visible + first_row) {
    first_page_ = visible_[0].begin / kPagePositions;
    const uint32_t end = visible_[Rows - 1].end;
    pages_ = visible_[0].begin < end ? (end - 1) / kPagePositions + 1 - first_page_ : 0;
  }

  /// Unless it is alone, each of a chunk's tiles prefetches its share of the next chunk.
  template <bool IsAlone>
  [[gnu::noinline]] void run(size_t number, size_t tiles) {
    const size_t stride = kSoftmaxHeader + size_;
    float* softmaxes = chunk_.softmaxes + first_row_ * stride;
    if (pages_ == 0) return static_cast<void>(__builtin_memset(softmaxes, 0, Rows * stride * sizeof(float)));

    const size_t bytes = size_ * kPagePositions * sizeof(Element);
    const size_t share = (kCacheLine + tiles - 1) / tiles;
    const std::byte* const* pages = chunk_.pages + first_page_;
    PagePart parts[2 * kChunkPages + 1];  // in the order of reading
    for (size_t page = 0; page < pages_; ++page) {
      const uintptr_t later =
          reinterpret_cast<uintptr_t>(pages[kChunkPages + page]) + bytes * number * share / kCacheLine;
      parts[page] = {pages[page], later};
      parts[pages_ + page] = {pages[page] + bytes, later + bytes};
    }
    parts[2 * pages_] = {chunk_.pages[kChunkPages], 0};

    const float* queries = chunk_.queries + first_row_ * size_;
    Floats peaks[Rows];
    INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
      units_[r] = queries[r * size_ + size_ / 2];
      peaks[r] = splat(-__FLT_MAX__);
    }
    PairProduct<Element, IsAlone> product = {queries,   size_,          units_,     parts,           share,   1,
                                             size_ / 2, kPagePositions, scores_[0], kChunkPositions, nullptr, peaks};
    for (size_t page = 0; page < pages_; ++page, ++product.parts, product.out += kPagePositions) {
      const std::byte* next = IsAlone ? pages[page + 1] : pages[kChunkPages + page];
      Prefetcher scales{reinterpret_cast<uintptr_t>(scales_of<Element>(next, size_, 0))};
      if (number == 0) scales.spread<2 * kPagePositions * sizeof(float), 1>(0);
      product.scales = scales_of<Element>(pages[page], size_, 0);
      product.template run<Rows>();
    }
    finish_scores(peaks);
    weigh(softmaxes, stride);
    round_weights();
    product = {weights_, kChunkPositions / 2,        units_, parts + pages_, share, pages_, kHalfPage,
               size_,    softmaxes + kSoftmaxHeader, stride};
    product.template run<Rows>();
  }

 private:
  /// Applies the cap and the mask, and finds the peaks. Scores are logarithms to base 2.
  INFER_INLINE void finish_scores(Floats (&peaks)[Rows]) {
    const auto start = static_cast<uint32_t>(first_page_ * kPagePositions);
    const size_t count = pages_ * kPagePositions;
    if (chunk_.softcap != 0 || visible_[Rows - 1].begin != start || visible_[0].end != start + count) {
      INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
        peaks[r] = cap_and_mask(scores_[r], count, chunk_.softcap * kLog2OfE,
                                {visible_[r].begin - start, visible_[r].end - start});
      }
    }
    INFER_UNROLL for (size_t r = 0; r < Rows; ++r) peaks_[r] = largest_of(peaks[r]);
  }

  /// Turns scores into weights times the values' scales, fills in the softmaxes' headers, and finds the weights' units.
  INFER_INLINE void weigh(float* softmaxes, size_t stride) {
    constexpr float kNegligible = -24;  // leaving these out also avoids subnormal numbers, which are slow
    Floats sums[Rows] = {};
    Floats squares[Rows] = {};
    for (size_t page = 0; page < pages_; ++page) {
      const float* page_scales = scales_of<Element>(chunk_.pages[first_page_ + page], size_, 1);
      INFER_ROLLED for (size_t i = 0; i < kPagePositions; i += kLanes) {
        const auto scales = load<Floats>(page_scales + i);
        INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
          float* scores = scores_[r] + page * kPagePositions + i;
          const Floats x = load<Floats>(scores) - peaks_[r];
          const Floats weights = x < kNegligible ? Floats{} : rough_exp2(x);
          const Floats scaled = x < kNegligible ? Floats{} : weights * scales;  // an unused slot's scale may be NaN
          sums[r] += weights;
          squares[r] = multiply_add(scaled, scaled, squares[r]);
          store(scores, scaled);
        }
      }
    }
    INFER_UNROLL for (size_t r = 0; r < Rows; ++r) units_[r] = unit_for(squares[r]);
    INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
      softmaxes[r * stride] = peaks_[r] * (1 / kLog2OfE);
      softmaxes[r * stride + 1] = sum_of(sums[r]);
    }
  }

  INFER_INLINE void round_weights() {
    Floats factors[Rows];
    INFER_UNROLL for (size_t r = 0; r < Rows; ++r) factors[r] = splat(1 / units_[r]);
    INFER_ROLLED for (size_t pair = 0; pair < pages_ * kHalfPage; pair += kLanes) {
      const size_t first = pair + pair / kHalfPage * kHalfPage;
      INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
        const auto code = [&](size_t i) INFER_INLINED {  // in the low 16 bits
          return as<Words>(multiply_add(load<Floats>(scores_[r] + i), factors[r], splat(0x1.8p23F)));
        };
        store(weights_[r] + pair, (code(first) & 0xffff) | code(first + kHalfPage) << 16);
      }
    }
  }

  const AttentionChunk& chunk_;
  size_t size_, first_row_;
  const Visible* visible_;
  size_t first_page_, pages_;
  float peaks_[Rows];
  float units_[Rows];  ///< of the queries, and later of the weights
  alignas(64) float scores_[Rows][kChunkPositions];
  alignas(64) uint32_t weights_[Rows][kChunkPositions / 2];
};

template <class Element>
void attend_in_integers(const AttentionChunk& chunk) {
  const Tiles tiles(chunk.rows, kAttentionTileRows);
  size_t number = 0;
  tiles.each([&](size_t first, size_t rows) {
    with_count<kAttentionTileRows>(rows, [&]<size_t Rows>() {
      AttentionTile<Element, Rows> tile(chunk, first);
      if constexpr (2 * Rows >= kAttentionTileRows) {  // a smaller tile is always alone
        if (tiles.count > 1) return tile.template run<false>(number++, tiles.count);
      }
      tile.template run<true>(0, 1);
    });
  });
}

template <class Element>
constexpr AttentionKernel kIntegerAttention = {page_bytes<Element>, mix, round_query, store_pairs<Element>,
                                               attend_in_integers<Element>};

}  // namespace
}  // namespace infer::cpu
