// Reading a matrix with one row in each vector lane, so that a product needs no sums across lanes.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vectors.h"

namespace infer::cpu {
namespace {

constexpr size_t kCacheLine = 64;
/// An unpacked panel is this many vectors of rows.
constexpr size_t kPanelVectors = 2;
constexpr size_t kPanelRows = kPanelVectors * kLanes;
constexpr size_t kStripPanels = kStripRows / kPanelRows;
/// Of each row's unpacked weights at a time, so that a strip's stay in the first-level cache.
constexpr size_t kSliceBytes = 512;

constexpr size_t lines_of(size_t bytes) { return (bytes + kCacheLine - 1) / kCacheLine; }

/// The same block of kLanes consecutive rows.
struct Rows {
  const std::byte* first;
  size_t stride;

  /// Words from `offset` on. Nothing else is read, since a block may end the mapped file.
  template <size_t Count = 4>
  INFER_INLINE RowWords<Count> words(size_t offset) const {
    RowWords<Count> all;
#ifdef INFER_HAS_WIDE_TRANSPOSE
    constexpr size_t kWide = Count / 8 * 8;
    INFER_UNROLL for (size_t i = 0; i != kWide; i += 8) {
      const RowWords<8> some = load_wide_transposed(first + offset + 4 * i, stride);
      INFER_UNROLL for (size_t j = 0; j < 8; ++j) all.at[i + j] = some.at[j];
    }
#else
    constexpr size_t kWide = 0;
#endif
    INFER_UNROLL for (size_t i = kWide; i < Count; i += 4) {
      const RowWords<4> some = load_transposed(first + offset + 4 * i, stride);
      INFER_UNROLL for (size_t j = 0; j < 4; ++j) all.at[i + j] = some.at[j];
    }
    return all;
  }

  INFER_INLINE Rows after(size_t bytes) const { return {first + bytes, stride}; }
};

/// Walks through the rows that come next while the present ones are multiplied. Reading across rows would defeat the
/// hardware's prefetcher; this keeps the traffic to memory one sequential stream.
template <bool AsksTwice>
struct BasicPrefetcher {
  uintptr_t next;

  /// Moves on by `bytes`, which is at most Lines cache lines.
  template <size_t Lines>
  INFER_INLINE void advance(size_t bytes) {
    INFER_UNROLL for (size_t line = 0; line < Lines; ++line) ask(line);
    next += bytes;
  }

  /// Call number `beat` of the Beats that together move on by Bytes. A burst of prefetches would stall the core, so
  /// they are spread evenly over the work.
  template <size_t Bytes, size_t Beats>
  INFER_INLINE void spread(size_t beat) {
    constexpr size_t kLines = lines_of(Bytes);
    const size_t end = (beat + 1) * kLines / Beats;
    for (size_t line = beat * kLines / Beats; line < end; ++line) ask(line);
    if (beat + 1 == Beats) next += Bytes;
  }

 private:
  INFER_INLINE void ask(size_t line) const {
    constexpr size_t kLag = 4096;
    prefetch(next + line * kCacheLine);
    if constexpr (AsksTwice) prefetch(next + line * kCacheLine - kLag);
  }
};

using Prefetcher = BasicPrefetcher<false>;
/// For loops that outrun memory. A core may then drop prefetches, so each line is asked for again a little later.
using StreamPrefetcher = BasicPrefetcher<true>;

}  // namespace
}  // namespace infer::cpu
