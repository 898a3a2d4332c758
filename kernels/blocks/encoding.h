// The ways a row of weights can be stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace infer {

/// The values are GGUF's tensor type numbers, up to those that exist only in memory.
enum class Encoding : uint32_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  i32 = 26,
  i64 = 27,
  iq1_m = 29,
  bf16 = 30,
  tq1_0 = 34,
  tq2_0 = 35,
  mxfp4 = 39,
  nvfp4 = 40,
  q1_0 = 41,
  q2_0 = 42,
  g2 = 1002,
  g3 = 1003,
  g4 = 1004,
  g5 = 1005,
  g6 = 1006,
  g8 = 1008,
  g4_wide = 1014,
  g8_wide = 1018,
  fp8 = 1020,
  nf4 = 1030,
  fp4 = 1031,
  nvfp4_wide = 1040,
  p4 = 1054,
  p6 = 1056,
  p8 = 1058,
};

/// A row is a whole number of blocks, perhaps after a table that they share.
struct EncodingInfo {
  Encoding encoding;
  std::string_view name;
  size_t block_weights;
  size_t block_bytes;
  /// Null for an encoding that is known by its name and size, but cannot be read.
  void (*decode)(const std::byte* blocks, size_t count, float* weights) = nullptr;
  size_t table_bytes = 0;

  /// Of a row.
  size_t bytes(size_t weights) const { return table_bytes + weights / block_weights * block_bytes; }
  bool is_float() const { return block_weights == 1 && decode != nullptr; }
  bool is_in_gguf() const { return encoding < Encoding::g2; }
};

std::span<const EncodingInfo> encodings();

/// Null if GGUF defines no such number.
const EncodingInfo* find_encoding(uint32_t number);

const EncodingInfo& info(Encoding encoding);

/// Decodes whole blocks, which need not be aligned. If rows have tables, it takes one row from its start.
void decode(Encoding encoding, const std::byte* blocks, std::span<float> weights);

}  // namespace infer
