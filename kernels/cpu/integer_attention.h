// Attention over one chunk of a paged cache, multiplied in 16-bit integers. An instruction takes twice as many of those
// as of floats, and their sums are exact.
//
// Queries, keys and a chunk's weights are scaled to the Euclidean norm kNorm, and values to the peak kValuePeak. By the
// Cauchy-Schwarz inequality, no sum of products can then overflow 32 bits. A narrower cache is widened as it is read.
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

/// Leaves the codes in the first half of the query's memory, and their unit after them.
inline void round_query(float* query, size_t head_size) {
  using Codes [[gnu::vector_size(2 * kLanes)]] = int16_t;
  const float unit = unit_for(query, head_size);
  for (size_t i = 0; i < head_size; i += kLanes)
    store(query + i / 2, __builtin_convertvector(round_to_ints(load<Floats>(query + i) * (1 / unit)), Codes));
  query[head_size / 2] = unit * kLog2OfE;
}

INFER_INLINE void with_integer_element(CacheElement element, auto work) {
  if (element == CacheElement::int16) return work.template operator()<int16_t>();
  element == CacheElement::int8 ? work.template operator()<int8_t>() : work.template operator()<Nibble>();
}

/// The bytes that an even number of elements take.
template <class Element>
constexpr size_t bytes_for(size_t elements) {
  return elements * kElementBits<Element> / 8;
}

/// `index_of(feature)` counts elements. 16-bit codes are scaled by `wide_scaling()`.
INFER_INLINE void store_codes(const float* head, size_t head_size, size_t slot, const CachedPart& part, std::byte* page,
                              auto index_of, auto wide_scaling) {
  std::byte* const codes = page + part.elements;
  float scale = 0;
  if (part.element == CacheElement::int4) {
    scale = round_to_nibbles(
        head, head_size, [&](size_t i, int32_t code) { put_nibble(codes[index_of(i) / 2], index_of(i) % 2, code); });
  } else if (part.element == CacheElement::int8) {
    scale = round_to_bytes(head, head_size,
                           [&](size_t i, int32_t code) { store(codes + index_of(i), static_cast<int8_t>(code)); });
  } else {
    const Scaling scaling = wide_scaling();
    round_head(head, head_size, scaling.inverse,
               [&](size_t i, int32_t code) { store(codes + 2 * index_of(i), static_cast<int16_t>(code)); });
    scale = scaling.scale;
  }
  store(page + part.scales + slot * sizeof(float), scale);
}

inline void store_pairs(const CachedHead& head, const float* key, const float* value, size_t slot, std::byte* page) {
  const size_t size = head.size;
  const auto value_scaling = [&] { return scale_to_peak(value, size, kValuePeak); };
  const auto key_scaling = [&] {  // keys that are the values too must keep within both bounds
    const float unit = unit_for(key, size);
    return head.values_are_keys && value_scaling().scale > unit ? value_scaling() : Scaling{unit, 1 / unit};
  };
  const PairColumn position(slot, size / 2, kPagePositions);
  const auto key_index = [&](size_t i) { return position.first + i / 2 * position.stride + i % 2; };
  store_codes(key, size, slot, head.keys, page, key_index, key_scaling);
  const auto value_index = [&](size_t i) {
    const PairColumn feature(i, kHalfPage, size);
    return feature.first + slot % kHalfPage * feature.stride + slot / kHalfPage;
  };
  if (!head.values_are_keys) store_codes(value, size, slot, head.values, page, value_index, value_scaling);
}

template <class Element>
INFER_INLINE Ints load_pairs(const std::byte* from) {
  if constexpr (std::is_same_v<Element, int16_t>) return load<Ints>(from);
  if constexpr (std::is_same_v<Element, int8_t>) return load_byte_pairs(reinterpret_cast<const int8_t*>(from));
  using Halves [[gnu::vector_size(4 * kLanes)]] = int16_t;
  const auto bytes = as<Words>(load_signed_bytes(reinterpret_cast<const int8_t*>(from)));
  return as<Ints>(as<Halves>(bytes << 24 | (bytes << 12 & 0xffff)) >> 12);
}

/// Writes a page's keys in the layout of its values, in 16 bits.
template <class Element>
void keys_as_pairs(const std::byte* keys, size_t head_size, int16_t* values) {
  const auto keys_at = [&](size_t feature, size_t position) INFER_INLINED {
    const PairColumn column(position, head_size / 2, kPagePositions);
    return as<Words>(load_pairs<Element>(keys + bytes_for<Element>(column.first + feature / 2 * column.stride)));
  };
  for (size_t first = 0; first < head_size; first += kLanes) {
    alignas(64) uint32_t block[kLanes][kHalfPage];
    for (size_t i = 0; i < kLanes; i += 2) {
      INFER_UNROLL for (size_t position = 0; position < kHalfPage; position += kLanes) {
        const Words early = keys_at(first + i, position);
        const Words late = keys_at(first + i, position + kHalfPage);
        store(&block[i][position], (early & 0xffff) | late << 16);
        store(&block[i + 1][position], early >> 16 | (late & 0xffff0000));
      }
    }
    const PairColumn feature(first, kHalfPage, head_size);
    for (size_t position = 0; position < kHalfPage; position += 8) {
      const auto pairs = Rows{reinterpret_cast<const std::byte*>(block), sizeof block[0]}.words<8>(4 * position);
      INFER_UNROLL for (size_t i = 0; i < 8; ++i)
          store(values + feature.first + (position + i) * feature.stride, pairs.at[i]);
    }
  }
}

/// One page's keys or values.
struct PagePart {
  const std::byte* pairs;
  uintptr_t later;  ///< where a tile that is not alone prefetches meanwhile, in the next chunk
};

/// out[row][column] = units[row] * the sum over k of in[row][k] . matrix[k][column], where those are pairs.
/// The matrix is cut across into `count` parts of `depth` rows. IsAlone says that no other tile reads this chunk. Such
/// a tile outruns memory, so like a StreamPrefetcher it asks twice for each line, shortly before it is needed.
template <bool IsAlone>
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

  template <size_t Rows>
  INFER_INLINE void run(CacheElement element) const {
    with_integer_element(element, [&]<class Element>() { run_of<Element, Rows>(); });
  }

  template <class Element, size_t Rows, size_t Vectors = kAttentionTileVectors>
  [[gnu::noinline]] void run_of(size_t column = 0) const {
    for (; column + Vectors * kLanes <= width; column += Vectors * kLanes) tile<Element, Rows, Vectors>(column);
    if constexpr (Vectors * kLanes > kHeadStep) {
      if (column < width) run_of<Element, Rows, Vectors / 2>(column);
    }
  }

  template <class Element, size_t Rows, size_t Vectors>
  INFER_INLINE void tile(size_t column) const {
    constexpr size_t kBytes = bytes_for<Element>(2 * Vectors * kLanes);
    const size_t pace = kBytes * share / kCacheLine;
    const size_t part_bytes = bytes_for<Element>(2 * width * depth);
    const size_t lead = smaller<size_t>(part_bytes, 8192);
    const PairColumn own(column, depth, width);
    const size_t stride = bytes_for<Element>(own.stride);
    Ints sums[Rows][Vectors] = {};
    const auto* factors = static_cast<const std::byte*>(in);
    for (const PagePart* part = parts; part != parts + count; ++part) {
      const std::byte* pairs = part->pairs + bytes_for<Element>(own.first);
      const std::byte* const end = pairs + depth * stride;
      Prefetcher later{part->later + column / (Vectors * kLanes) * depth * pace};
      const uintptr_t part_end = reinterpret_cast<uintptr_t>(part->pairs) + part_bytes;
      const uintptr_t gap = reinterpret_cast<uintptr_t>(part[1].pairs) - part_end;
      const auto ask = [&](size_t distance) INFER_INLINED {
        const uintptr_t address = reinterpret_cast<uintptr_t>(pairs) + distance;
        Prefetcher{address < part_end ? address : address + gap}.spread<kBytes, 1>(0);
      };
      INFER_ROLLED for (; pairs != end; pairs += stride, factors += 4) {
        if constexpr (IsAlone) {
          ask(lead);
          ask(lead / 4);
        } else {
          pace > kCacheLine ? later.advance<lines_of(kBytes)>(pace) : later.advance<1>(pace);
        }
        Ints columns[Vectors];
        INFER_UNROLL for (size_t v = 0; v < Vectors; ++v) columns[v] =
            load_pairs<Element>(pairs + bytes_for<Element>(2 * v * kLanes));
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

/// Caps a row's scores if `cap` is not 0, adds any biases, masks those that are not visible, and gives each lane's
/// largest.
[[gnu::noinline]] inline Floats cap_and_mask(float* scores, size_t count, float cap, const float* biases,
                                             Visible visible) {
  Floats peaks = splat(-__FLT_MAX__);
  for (uint32_t i = 0; i < count; i += kLanes) {
    auto score = load<Floats>(scores + i);
    if (cap != 0) score = tanh(score * (1 / cap)) * cap;
    if (biases != nullptr) score = multiply_add(load<Floats>(biases + i), splat(kLog2OfE), score);
    const Words places = as<Words>(lane_numbers()) + (i - visible.begin);
    score = places < visible.end - visible.begin ? score : splat(-kInfinity);
    peaks = larger(peaks, score);
    store(scores + i, score);
  }
  return peaks;
}

/// A few rows of a chunk, over the pages that any of them sees. A position that only some of them see has weight zero
/// in the others, which leaves their sums as they are. Rows take turns within each pass, to hide each other's latency.
template <size_t Rows>
class AttentionTile {
 public:
  INFER_INLINE AttentionTile(const AttentionChunk& chunk, size_t first_row)
      : chunk_(chunk), size_(chunk.head.size), first_row_(first_row), visible_(chunk.visible + first_row) {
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

    const CachedHead& head = chunk_.head;
    const size_t share = (kCacheLine + tiles - 1) / tiles;
    const std::byte* const* pages = chunk_.pages + first_page_;
    PagePart parts[2 * kChunkPages + 1];                  // in the order of reading
    const auto own_share = [&](const CachedPart& part) {  // 4, 8 or 16 bits an element
      const size_t bytes = size_ * kPagePositions / 2 << static_cast<size_t>(part.element);
      return part.elements + bytes * number * share / kCacheLine;
    };
    const size_t of_keys = own_share(head.keys);
    const size_t of_values = own_share(head.values);
    for (size_t page = 0; page < pages_; ++page) {
      const auto later = reinterpret_cast<uintptr_t>(pages[kChunkPages + page]);
      const std::byte* values =
          head.values_are_keys
              ? reinterpret_cast<const std::byte*>(chunk_.scratch + (first_page_ + page) * kPagePositions * size_)
              : pages[page] + head.values.elements;
      parts[page] = {pages[page] + head.keys.elements, later + of_keys};
      parts[pages_ + page] = {values, later + of_values};
    }
    parts[2 * pages_] = {chunk_.pages[kChunkPages], 0};

    const float* queries = chunk_.queries + first_row_ * size_;
    Floats peaks[Rows];
    INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
      units_[r] = queries[r * size_ + size_ / 2];
      peaks[r] = splat(-__FLT_MAX__);
    }
    PairProduct<IsAlone> product = {queries,   size_,          units_,     parts,           share,   1,
                                    size_ / 2, kPagePositions, scores_[0], kChunkPositions, nullptr, peaks};
    for (size_t page = 0; page < pages_; ++page, ++product.parts, product.out += kPagePositions) {
      const std::byte* next = IsAlone ? pages[page + 1] : pages[kChunkPages + page];
      Prefetcher scales{reinterpret_cast<uintptr_t>(scales_of(next, head.keys))};
      if (number == 0) scales.spread<2 * kPagePositions * sizeof(float), 1>(0);
      product.scales = scales_of(pages[page], head.keys);
      product.template run<Rows>(head.keys.element);
    }
    finish_scores(peaks);
    weigh(softmaxes, stride);
    round_weights();
    product = {weights_, kChunkPositions / 2,        units_, parts + pages_, share, pages_, kHalfPage,
               size_,    softmaxes + kSoftmaxHeader, stride};
    product.template run<Rows>(head.values_are_keys ? CacheElement::int16 : head.values.element);
  }

 private:
  /// Applies the cap, the biases and the mask, and finds the peaks. Scores are logarithms to base 2.
  INFER_INLINE void finish_scores(Floats (&peaks)[Rows]) {
    const auto start = static_cast<uint32_t>(first_page_ * kPagePositions);
    const size_t count = pages_ * kPagePositions;
    if (chunk_.softcap != 0 || chunk_.biases != nullptr || visible_[Rows - 1].begin != start ||
        visible_[0].end != start + count) {
      INFER_UNROLL for (size_t r = 0; r < Rows; ++r) {
        const float* biases =
            chunk_.biases != nullptr ? chunk_.biases + (first_row_ + r) * kChunkPositions + start : nullptr;
        peaks[r] = cap_and_mask(scores_[r], count, chunk_.softcap * kLog2OfE, biases,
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
      const float* page_scales = scales_of(chunk_.pages[first_page_ + page], chunk_.head.values);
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

inline void attend_in_integers(const AttentionChunk& chunk) {
  for_pages_of_shared_keys(chunk, [&](const std::byte* keys, float* values) {
    with_integer_element(chunk.head.keys.element, [&]<class Element>() {
      keys_as_pairs<Element>(keys, chunk.head.size, reinterpret_cast<int16_t*>(values));
    });
  });
  const Tiles tiles(chunk.rows, kAttentionTileRows);
  size_t number = 0;
  tiles.each([&](size_t first, size_t rows) {
    with_count<kAttentionTileRows>(rows, [&]<size_t Rows>() {
      AttentionTile<Rows> tile(chunk, first);
      if constexpr (2 * Rows >= kAttentionTileRows) {  // a smaller tile is always alone
        if (tiles.count > 1) return tile.template run<false>(number++, tiles.count);
      }
      tile.template run<true>(0, 1);
    });
  });
}

constexpr AttentionKernel kIntegerAttention = {round_query, store_pairs, attend_in_integers};

}  // namespace
}  // namespace infer::cpu
