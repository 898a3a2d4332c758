// Blocks of 32 integer codes, written in any encoding that can keep them as they are.
#pragma once

#include <array>
#include <optional>

#include "kernels/blocks/encoding.h"

namespace infer::packed {

constexpr size_t kBlockCodes = 32;

/// weight = scale (code - zero), or without a zero point, scale code + offset
struct Terms {
  float scale;
  std::optional<uint8_t> zero;
  float offset = 0;
};

struct CodeBlock {
  std::array<uint8_t, kBlockCodes> codes;
  Terms terms;

  /// Whether Q4_0, Q4_1, Q5_0, Q5_1 or Q8_0 has room for the codes. It may still round the terms.
  bool fits(Encoding encoding) const;
};

/// Whether the encoding is one of G2 to G8W.
bool is_group_encoding(Encoding encoding);
/// Whether those with halves, or else the wide ones, have these terms exactly.
bool is_exact_in_groups(const Terms& terms, bool is_wide);

/// From a group encoding.
CodeBlock read_block(Encoding encoding, const std::byte* bytes);
/// In a group encoding, or one that it fits.
void write_block(const CodeBlock& block, Encoding encoding, std::byte* bytes);

}  // namespace infer::packed
