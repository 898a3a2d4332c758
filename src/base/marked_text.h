// A prompt in which the parts that came from users are marked.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace infer {

/// Bytes [begin, end).
struct TextRange {
  size_t begin;
  size_t end;

  bool operator==(const TextRange&) const = default;
};

struct MarkedText {
  std::string text;
  /// Sorted and disjoint. The spelling of a control token that overlaps one of these stays plain text.
  std::vector<TextRange> literal;
};

}  // namespace infer
