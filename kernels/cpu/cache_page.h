// One head's part of a cache page, for attention in floats: keys as features x positions, and values as positions x
// features. Each is cut into bands of 16 columns, stored one after the other, so that both products are the same
// sequential loop. Two rows of a band of nibbles share their bytes.
#pragma once

#include "kernels/cpu/attention.h"
#include "kernels/cpu/rows.h"

namespace infer::cpu {
namespace {

constexpr size_t kBand = kHeadStep;

INFER_INLINE void with_float_element(CacheElement element, auto work) {
  if (element == CacheElement::int4) return work.template operator()<Nibble>();
  if (element == CacheElement::int8) return work.template operator()<int8_t>();
  element == CacheElement::f16 ? work.template operator()<Half>() : work.template operator()<float>();
}

/// The byte of an element in a band, which starts at the element `band`.
template <class Element>
INFER_INLINE size_t byte_of(size_t band, size_t row, size_t column) {
  if constexpr (std::is_same_v<Element, Nibble>) return band / 2 + row / 2 * kBand + column;
  return (band + row * kBand + column) * sizeof(Element);
}

/// `from` is the first byte of some columns of this row.
template <class Element>
INFER_INLINE Floats load_elements(const std::byte* from, size_t row) {
  if constexpr (std::is_same_v<Element, float>) return load<Floats>(from);
  if constexpr (std::is_same_v<Element, Half>) return load_halves(from);
  const Ints bytes = load_signed_bytes(reinterpret_cast<const int8_t*>(from));
  if constexpr (std::is_same_v<Element, int8_t>) return to_floats(bytes);
  return to_floats(as<Ints>(as<Words>(bytes) << (row % 2 == 0 ? 28 : 24)) >> 28);
}

template <class Element, bool AreKeys>
void store_floats(const float* head, size_t head_size, size_t slot, const CachedPart& part, std::byte* page) {
  const auto place = [&](size_t i) {
    return page + part.elements +
           (AreKeys ? byte_of<Element>(slot / kBand * kBand * head_size, i, slot % kBand)
                    : byte_of<Element>(i / kBand * kBand * kPagePositions, slot, i % kBand));
  };
  if constexpr (std::is_same_v<Element, Nibble>) {
    const auto put = [&](size_t i, int32_t code) { put_nibble(*place(i), (AreKeys ? i : slot) % 2, code); };
    store(page + part.scales + slot * sizeof(float), round_to_nibbles(head, head_size, put));
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    const auto put = [&](size_t i, int32_t code) { store(place(i), static_cast<int8_t>(code)); };
    store(page + part.scales + slot * sizeof(float), round_to_bytes(head, head_size, put));
  } else {
    for (size_t i = 0; i < head_size; i += kLanes) {
      Element rounded[kLanes];
      if constexpr (std::is_same_v<Element, Half>) {  // values past its range become its largest, and NaN stays NaN
        store_halves(rounded, smaller(splat(kLargestHalf), larger(splat(-kLargestHalf), load<Floats>(head + i))));
      } else {
        store(rounded, load<Floats>(head + i));
      }
      for (size_t lane = 0; lane < kLanes; ++lane) store(place(i + lane), rounded[lane]);
    }
  }
}

inline void store_position(const CachedHead& head, const float* key, const float* value, size_t slot, std::byte* page) {
  with_float_element(head.keys.element,
                     [&]<class Element>() { store_floats<Element, true>(key, head.size, slot, head.keys, page); });
  if (head.values_are_keys) return;
  with_float_element(head.values.element,
                     [&]<class Element>() { store_floats<Element, false>(value, head.size, slot, head.values, page); });
}

/// Writes a page's keys in the layout of its values, without their scales.
template <class Element>
void keys_as_floats(const std::byte* keys, size_t head_size, float* values) {
  for (size_t first = 0; first < head_size; first += kLanes) {
    for (size_t band = 0; band < kPagePositions; band += kBand) {
      constexpr size_t kAhead = 64;  // features
      Prefetcher{reinterpret_cast<uintptr_t>(keys) + byte_of<Element>(band * head_size, first + kAhead, 0)}
          .spread<kLanes * kBand * kElementBits<Element> / 8, 1>(0);
      alignas(64) float block[kLanes][kBand];
      for (size_t i = 0; i < kLanes * kBand; i += kLanes) {
        const size_t feature = first + i / kBand;
        store(&block[i / kBand][i % kBand],
              load_elements<Element>(keys + byte_of<Element>(band * head_size, feature, i % kBand), feature));
      }
      const auto by_position = Rows{reinterpret_cast<const std::byte*>(block), sizeof block[0]}.words<kBand>(0);
      float* const to = values + first / kBand * kBand * kPagePositions + first % kBand;
      INFER_UNROLL for (size_t i = 0; i < kBand; ++i) store(to + (band + i) * kBand, by_position.at[i]);
    }
  }
}

}  // namespace
}  // namespace infer::cpu
