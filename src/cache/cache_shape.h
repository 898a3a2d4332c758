// What a model's cache needs beside its full pages.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/memory.h"
#include "base/page_kinds.h"

namespace infer {

/// What a position holds: a token, or a negative hash that stands for one row of one image.
using CacheToken = int64_t;

struct CacheShape {
  /// Fewer tokens than this are not worth a checkpoint, and a window is kept for going back this far.
  static constexpr size_t kNear = 16;

  size_t page_tokens;      ///< at most 64
  size_t window = 0;       ///< the longest, if any layer has one
  size_t step_tokens = 0;  ///< the most that are appended between two calls of settle()
  bool has_states = false;

  /// Whether a sequence can go on from any length of a cached one. Otherwise it needs a checkpoint: a length at which
  /// the recurrent state and the window were kept.
  bool can_rewind() const { return window == 0 && !has_states; }
  size_t pages_for(size_t tokens) const { return divide_up(tokens, page_tokens); }
  size_t page_start(size_t length) const { return length - length % page_tokens; }

  /// The first window page that the token at `length` sees, or one up to `back` before it.
  size_t first_in_window(size_t length, size_t back = 0) const {
    return window == 0 ? pages_for(length) : left_after(length, window - 1 + back) / page_tokens;
  }
  /// The first that is kept at this length, so that a sequence can also go on from a little before, or from the start
  /// of the page.
  size_t first_kept(size_t length) const { return first_in_window(length, std::max(kNear, length % page_tokens)); }

  /// The most window pages and states that a sequence needs.
  ByKind<size_t> claim(size_t tokens) const {
    const size_t window_pages = pages_for(window + kNear) + 1 + pages_for(step_tokens);
    return {0, window == 0 ? 0 : std::min(window_pages, pages_for(tokens)), has_states ? size_t{2} : 0};
  }
};

}  // namespace infer
