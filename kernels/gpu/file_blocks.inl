// Reading a group of encoding A as its file has it. kernels/blocks/blocks.h has the layouts.

/// A group before its codes are spread out. Which words count depends on the encoding.
struct Raw {
  uvec4 codes;
  uvec4 extra_codes;
  uint group_bytes;
  uint block_word;
};

FN uint block_bytes() {
  switch (A) {
    case kQ40: return 18;
    case kQ41: return 20;
    case kQ50: return 22;
    case kQ51: return 24;
    case kQ80: return 34;
    case kQ2K: return 84;
    case kQ3K: return 110;
    case kQ4K: return 144;
    case kQ5K: return 176;
    case kQ6K: return 210;
    case kIq4Nl: return 18;
    case kIq4Xs: return 136;
    case kMxfp4: return 17;
    case kNvfp4: return 36;
    case kIq1S: return 50;
    case kIq1M: return 56;
    case kIq2Xxs: return 66;
    case kIq2Xs: return 74;
    case kIq2S: return 82;
    case kIq3Xxs: return 98;
    case kIq3S: return 110;
    case kTq10: return 54;
    case kTq20: return 66;
    case kQ10:
    case kQ20: return 18;
    case kFp8: return 36;
    case kNf4:
    case kFp4: return 20;
    case kNvfp4Wide: return 40;
    default: return is_regrouped(A) ? (is_wide(A) ? 8 : 4) + 4 * weight_bits(A) : weight_bits(A) / 8;
  }
}

FN uint block_groups() {
  if (has_long_blocks(A) || has_code_book(A) || A == kTq10 || A == kTq20) return 8;
  return A == kQ10 ? 4 : A == kQ20 || is_nvfp4(A) ? 2 : 1;
}

FN uint byte_at(Address data, uint at) { return WORDS(data)[at / 4] >> at % 4 * 8 & 255; }
/// `at` is even.
FN uint short_at(Address data, uint at) { return WORDS(data)[at / 4] >> at % 4 * 8 & 0xffff; }

FN uint word_at(Address data, uint at) {
  const uint first = WORDS(data)[at / 4];
  if (block_bytes() % 4 == 0) return first;
  return first >> at % 4 * 8 | (at % 4 == 0 ? 0 : WORDS(data)[(at + 3) / 4] << (32 - at % 4 * 8));
}

/// `count` bits of each of four bytes.
FN uint fields(uint word, uint first, uint count) { return word >> first & ((1u << count) - 1) * 0x01010101u; }

/// The lowest four bits, one in each byte.
FN uint spread_bits(uint bits) { return (bits & 15) * 0x00204081u & 0x01010101u; }

#include "small_blocks.inl"

/// Codes 4 w to 4 w + 3, from the planes of fewer than eight bits.
FN uint plane_codes(uvec4 low, uvec4 rest, uint w) {
  const uint rest_bits = weight_bits(A) - main_words(A);
  uint codes = main_words(A) == 4 ? fields(low[w % 4], w / 4 * 4, 4) : fields(low[w / 4], w % 4 * 2, 2);
  if (rest_bits == 1) codes |= fields(rest.x, w, 1) << main_words(A);
  if (rest_bits == 2) codes |= fields(rest[w / 4], w % 4 * 2, 2) << 4;
  return codes;
}

/// Of a block of group_blocks.h whose planes start at byte b. Whole bytes become signed.
FN uint regrouped_codes(Address data, uint b, uint w) {
  if (weight_bits(A) == 8) return word_at(data, b + 4 * w) ^ 0x80808080u;
  uvec4 low = uvec4(0u);
  uvec4 rest = uvec4(0u);
  UNROLL for (uint i = 0; i < 4; ++i) {
    if (i < main_words(A)) low[i] = word_at(data, b + 4 * i);
    if (main_words(A) + i < weight_bits(A)) rest[i] = word_at(data, b + 4 * (main_words(A) + i));
  }
  return plane_codes(low, rest, w);
}

/// Codes 4 w to 4 w + 3 of group g, in the block that starts at byte b.
FN uint file_codes(Address data, uint b, uint g, uint w) {
  if (is_regrouped(A)) return regrouped_codes(data, b + (is_wide(A) ? 8 : 4), w);
  if (is_ternary(A)) return ternary_codes(data, b, g, w);
  if (is_nvfp4(A)) return fields(word_at(data, b + 4 + 16 * g + w / 4 * 8 + w % 2 * 4), w / 2 % 2 * 4, 4);
  if (A == kQ80) return word_at(data, b + 2 + 4 * w);
  if (A == kQ2K) return fields(word_at(data, b + 16 + g / 4 * 32 + 4 * w), g % 4 * 2, 2);
  if (A == kQ3K) {
    return fields(word_at(data, b + 32 + g / 4 * 32 + 4 * w), g % 4 * 2, 2) | fields(word_at(data, b + 4 * w), g, 1)
                                                                                  << 2;
  }
  if (A == kQ4K) return fields(word_at(data, b + 16 + g / 2 * 32 + 4 * w), g % 2 * 4, 4);
  if (A == kQ5K) {
    return fields(word_at(data, b + 48 + g / 2 * 32 + 4 * w), g % 2 * 4, 4) |
           fields(word_at(data, b + 16 + 4 * w), g, 1) << 4;
  }
  if (A == kQ6K) {
    return fields(word_at(data, b + g / 4 * 64 + g % 2 * 32 + 4 * w), g / 2 % 2 * 4, 4) |
           fields(word_at(data, b + 128 + g / 4 * 32 + 4 * w), g % 4 * 2, 2) << 4;
  }
  const uint nibbles = b + (A == kIq4Xs ? 8 + 16 * g : block_bytes() - 16);
  const uint low = fields(word_at(data, nibbles + w % 4 * 4), w / 4 * 4, 4);
  if (weight_bits(A) == 4) return low;
  return low | spread_bits(word_at(data, nibbles - 4) >> 4 * w) << 4;
}

/// Byte i of the two that a group of a long block has: a multiple of the scale for each half, or else a multiple of the
/// scale and one of the offset. Q2_K has both in each byte.
FN uint file_group_byte(Address data, uint b, uint g, uint i) {
  const uint part = 2 * g + i;
  if (A == kQ2K) return byte_at(data, b + part);
  if (A == kQ6K) return byte_at(data, b + 192 + part);
  if (A == kQ3K) {
    const uint low = byte_at(data, b + 96 + part % 8) >> part / 8 * 4 & 15;
    return (low + 16 * (byte_at(data, b + 104 + part % 4) >> part / 4 * 2 & 3) - 32) & 255;
  }
  if (A == kIq4Xs) {
    return ((byte_at(data, b + 4 + g / 2) >> g % 2 * 4 & 15) + 16 * (short_at(data, b + 2) >> 2 * g & 3) - 32) & 255;
  }
  const uint own = byte_at(data, b + 4 + 4 * i + g % 4);
  return g < 4 ? own & 63 : (byte_at(data, b + 8 + g) >> 4 * i & 15) | own >> 6 << 4;
}

/// The bytes from `data + first` on. A tensor's own bytes may be too many to count in a word.
struct RowStart {
  Address data;  ///< a multiple of four
  uint first;
};

FN RowStart row_start(Weights weights, uint row, uint row_bytes) {
  RowStart start;
  start.first = row * row_bytes % 4;
  start.data = weights.data + Address(row) * Address(row_bytes) - Address(start.first);
  return start;
}

/// Eight halves from the row's table.
FN uvec4 palette_piece(Weights weights, uint row, uint group, uint piece) {
  const uint bits = A % 10;
  const uint table_bytes = 2u << bits;
  const Address data = row_start(weights, row, table_bytes + weights.columns / 8 * bits).data;
  uvec4 halves = uvec4(0u);
  UNROLL for (uint i = 0; i < 8; ++i) {
    const uint at = table_bytes + (4 * group + piece) * bits + i * bits / 8;
    uint window = byte_at(data, at);
    if (i * bits % 8 + bits > 8) window |= byte_at(data, at + 1) << 8;
    halves[i / 2] |= short_at(data, 2 * (window >> i * bits % 8 & ((1u << bits) - 1))) << i % 2 * 16;
  }
  return halves;
}

/// Its codes are whole bytes.
FN Raw file_group(Weights weights, uint row, uint group) {
  const RowStart start = row_start(weights, row, weights.columns / kGroup / block_groups() * block_bytes());
  const Address data = start.data;
  const uint b = start.first + group / block_groups() * block_bytes();
  const uint g = group % block_groups();
  if (has_code_book(A)) return book_group(weights.book, data, b, g);
  Raw raw;
  // Mesa inlines each call before it drops the other encodings' code, so there is one call.
  uint codes[8];
  UNROLL for (uint w = 0; w < 8; ++w) codes[w] = file_codes(data, b, g, w);
  raw.codes = uvec4(codes[0], codes[1], codes[2], codes[3]);
  raw.extra_codes = uvec4(codes[4], codes[5], codes[6], codes[7]);
  if (has_long_blocks(A)) {
    raw.group_bytes = file_group_byte(data, b, g, 0) | file_group_byte(data, b, g, 1) << 8;
  } else if (A == kMxfp4 || is_wide(A)) {
    raw.group_bytes = A == kMxfp4 ? byte_at(data, b) : word_at(data, b + 4);
  } else {
    raw.group_bytes = short_at(data, b + (is_nvfp4(A) ? 2 * g : A == kTq10 || A == kTq20 ? block_bytes() - 2 : 0));
  }
  if (A == kQ3K || A == kQ6K) {
    raw.block_word = short_at(data, b + block_bytes() - 2);
  } else if (A == kNvfp4Wide) {
    raw.block_word = word_at(data, b + block_bytes() - 4);
  } else {
    raw.block_word = has_block_word(A) ? word_at(data, b + (A == kQ2K ? 80 : 0)) : 0;
  }
  return raw;
}

/// Sixteen bytes of a group of floats, with zeros past the row's end. Of scaled floats, it is eight codes and their
/// scale.
FN uvec4 file_piece(Weights weights, uint row, uint group, uint piece) {
  if (has_palette(A)) return palette_piece(weights, row, group, piece);
  const uint row_bytes = weights.columns / (is_scaled_float(A) ? kGroup : 1) * block_bytes();
  const RowStart start = row_start(weights, row, row_bytes);
  if (is_scaled_float(A)) {
    const uint at = group * block_bytes() / 4;
    if (has_float_levels(A)) return uvec4(WORDS(start.data)[at + piece + 1], 0u, WORDS(start.data)[at], 0u);
    return uvec4(WORDS(start.data)[at + 2 * piece + 1], WORDS(start.data)[at + 2 * piece + 2], WORDS(start.data)[at],
                 0u);
  }
  const uint first = group * kGroup * block_bytes() + 16 * piece;
  if (row_bytes % 16 == 0 && uint(weights.data) % 16 == 0)
    return first < row_bytes ? QUADS(start.data)[first / 16] : uvec4(0u);
  uvec4 words = uvec4(0u);
  UNROLL for (uint i = 0; i < 8; ++i) {
    if (first + 2 * i < row_bytes) words[i / 2] |= short_at(start.data, start.first + first + 2 * i) << i % 2 * 16;
  }
  return words;
}
