// Loading and decoding groups of encoding A, packed or in place.
#include "file_blocks.inl"

FN uint groups_in(Weights weights) { return divide_up(weights.columns, kGroup); }
FN uint extra_words() { return weight_bits(A) - main_words(A); }

FN bool is_in_place() { return IN_PLACE || !has_planes(A); }

FN Raw packed_group(Weights weights, uint row, uint group) {
  const Address data = weights.data;
  const uint at = row * groups_in(weights) + group;
  Raw raw;
  raw.codes = main_words(A) == 4 ? STREAMED(QUADS(data)[at]) : uvec4(STREAMED(PAIRS(data)[at]), uvec2(0u));
  raw.extra_codes = uvec4(0u);
  if (extra_words() == 1) raw.extra_codes.x = STREAMED(WORDS(data)[weights.extra_codes + at]);
  if (extra_words() == 2) raw.extra_codes = uvec4(STREAMED(PAIRS(data)[weights.extra_codes / 2 + at]), uvec2(0u));
  if (extra_words() == 4) raw.extra_codes = STREAMED(QUADS(data)[weights.extra_codes / 4 + at]);
  raw.group_bytes = has_group_bytes(A) ? LOAD_SHORT(data, 2 * weights.group_bytes + at) : 0;
  raw.block_word =
      has_block_word(A) ? STREAMED(WORDS(data)[weights.block_words + (has_long_blocks(A) ? at / 8 : at)]) : 0;
  return raw;
}

FN Raw load_group(Weights weights, uint row, uint group) {
  return is_in_place() ? file_group(weights, row, group) : packed_group(weights, row, group);
}

FN bool has_shifted_levels() { return A == kIq1S || A == kIq1M; }

FN bool has_signed_codes() {
  if (has_code_book(A)) return !has_shifted_levels();
  return A == kIq4Nl || A == kIq4Xs || A == kMxfp4 || is_nvfp4(A) || weight_bits(A) == 8;
}

FN bool has_two_scales() {
  return A == kQ2K || A == kQ3K || A == kQ6K || is_nvfp4(A) || A == kIq2Xs || A == kIq2S || A == kIq1M;
}

FN bool has_offsets() { return has_two_terms(A) || A == kQ2K || A == kQ4K || A == kQ5K; }

FN uint zero_point() {
  if (has_signed_codes() || has_offsets()) return 0;
  return has_shifted_levels() ? 9 : is_ternary(A) ? 1 : 1u << (weight_bits(A) - 1);
}

/// Two E4M3 numbers, from the lowest byte of each half of a word, divided by 256.
FN vec2 small_floats(uint word) { return unpackHalf2x16((word & 0x007f007fu) << 7 | (word & 0x00800080u) << 8); }

/// Codes 4 w to 4 w + 3, as bytes. repack.inl does the reverse.
FN uint codes_of(Raw raw, uint w) {
  uint codes = w < 4 ? raw.codes[w % 4] : raw.extra_codes[w % 4];
  if (!is_in_place() && weight_bits(A) < 8) codes = plane_codes(raw.codes, raw.extra_codes, w);
  if (A == kIq4Nl || A == kIq4Xs) return look_up(uvec4(0xbfad9881u, 0xf6eaddcfu, 0x26190d01u, 0x71594535u), codes);
  if (A == kMxfp4 || is_nvfp4(A)) return look_up(uvec4(0x03020100u, 0x0c080604u, 0xfdfeff00u, 0xf4f8fafcu), codes);
  return codes;
}

/// The scales of the two halves, then their offsets: weight = scale (code - zero point) + offset.
FN vec4 terms_of(Raw raw) {
  const vec2 block = unpackHalf2x16(raw.block_word);
  const uint bytes = raw.group_bytes;
  if (A == kQ2K) {
    return vec4(float(bytes & 15) * block.x, float(bytes >> 8 & 15) * block.x, float(bytes >> 4 & 15) * -block.y,
                float(bytes >> 12) * -block.y);
  }
  if (A == kQ3K || A == kQ6K || A == kIq4Xs)
    return vec4(signed_byte(bytes, 0), signed_byte(bytes, 1), 0.0f, 0.0f) * block.x;
  if (has_code_book(A)) {
    const float unit = A == kIq3S ? 1.0f : A == kIq3Xxs ? 0.25f : 0.125f;
    return vec4(float(bytes & 255), float(bytes >> 8), 0.0f, 0.0f) * (block.x * unit);
  }
  if (is_nvfp4(A)) {
    const float whole = A == kNvfp4 ? 1.0f : uintBitsToFloat(raw.block_word);
    const uint first = bytes & 127;
    const uint last = bytes >> 8 & 127;
    return vec4(small_floats(((bytes & 255) == 127 ? 0 : first) | (bytes >> 8 == 127 ? 0 : last) << 16), vec2(0.0f)) *
           (whole < 0.0f ? -128.0f / whole : 128.0f * whole);
  }
  vec2 both = vec2(unpackHalf2x16(bytes).x, 0.0f);
  if (A == kQ4K || A == kQ5K) both = vec2(float(bytes & 255) * block.x, float(bytes >> 8) * -block.y);
  if (A == kQ41 || A == kQ51) both = block;
  if (is_regrouped(A)) {
    both = is_wide(A) ? vec2(uintBitsToFloat(raw.block_word), uintBitsToFloat(bytes)) : block;
    both = vec2(both.x / 128.0f, both.y / 128.0f);
    if (both.y >= 256.0f) both.y = both.x * (1024.0f - 4.0f * both.y);  // it stands for a zero point
    if (weight_bits(A) == 8) both.y += 128.0f * both.x;
  }
  if (A == kMxfp4) both.x = uintBitsToFloat(bytes < 2 ? 0x00200000u << bytes : (bytes - 1) << 23);
  return vec4(both.x, both.x, both.y, both.y);
}

/// A group that is ready to be multiplied with one in kByteRow, which has the same three parts.
struct ByteGroup {
  uvec4 first;
  uvec4 last;
  vec4 terms;  ///< of weights, with the zero point in the offsets
};

FN ByteGroup as_bytes(Raw raw) {
  ByteGroup group;
  UNROLL for (uint w = 0; w < 4; ++w) {
    group.first[w] = codes_of(raw, w);
    group.last[w] = codes_of(raw, w + 4);
  }
  group.terms = terms_of(raw);
  if (zero_point() != 0) {
    group.terms.z = group.terms.x * -float(zero_point());
    group.terms.w = group.terms.y * -float(zero_point());
  }
  return group;
}

FN float plus_product(ByteGroup weights, ByteGroup inputs, float sum) {
  int first = 0;
  UNROLL for (uint w = 0; w < 4; ++w) first = add_byte_products(weights.first[w], inputs.first[w], first);
  int last = has_two_scales() ? 0 : first;
  UNROLL for (uint w = 0; w < 4; ++w) last = add_byte_products(weights.last[w], inputs.last[w], last);
  const vec4 own = weights.terms;
  if (has_offsets() || zero_point() != 0) {
    sum = has_two_scales() ? fma(own.w, inputs.terms.z, fma(own.z, inputs.terms.y, sum))
                           : fma(own.z, inputs.terms.w, sum);
  }
  return fma(has_two_scales() ? fma(own.x, float(first), own.y * float(last)) : own.x * float(last), inputs.terms.x,
             sum);
}

/// Weights 8 o to 8 o + 7 of a quantized group.
FN Octet decoded(Raw raw, uint o) {
  const vec4 terms = terms_of(raw);
  const vec4 zero = vec4(float(zero_point()));
  Octet v;
  v.low = (from_bytes(codes_of(raw, 2 * o)) - zero) * terms[o / 2] + vec4(terms[2 + o / 2]);
  v.high = (from_bytes(codes_of(raw, 2 * o + 1)) - zero) * terms[o / 2] + vec4(terms[2 + o / 2]);
  return v;
}

FN uvec4 load_piece(Weights weights, uint row, uint group, uint piece) {
  if (is_in_place()) return file_piece(weights, row, group, piece);
  return STREAMED(QUADS(weights.data)[(row * (main_words(A) / 4) + piece) * groups_in(weights) + group]);
}

FN Octet from_brain_floats(uvec4 words) {
  Octet v;
  v.low = uintBitsToFloat(uvec4(words.x << 16, words.x & 0xffff0000u, words.y << 16, words.y & 0xffff0000u));
  v.high = uintBitsToFloat(uvec4(words.z << 16, words.z & 0xffff0000u, words.w << 16, words.w & 0xffff0000u));
  return v;
}

FN vec4 from_small_floats(uint word, float scale) {
  const vec2 even = small_floats(word);
  const vec2 odd = small_floats(word >> 8);
  return vec4(even.x, odd.x, even.y, odd.y) * (256.0f * scale);
}

/// By the lowest four bits. The levels are those of group_blocks.h.
FN float float_level(uint code) {
  const bool is_late = (code & 4) != 0;
  vec4 four = is_late ? vec4(4.0f / 12.0f, 0.5f, 2.0f / 12.0f, 0.25f) : vec4(0.0f, 0.0625f / 12.0f, 8.0f / 12.0f, 1.0f);
  if (A == kNf4 && (code & 8) == 0) {
    four = is_late ? vec4(-0.28444138f, -0.18477343f, -0.091050036f, 0.0f)
                   : vec4(-1.0f, -0.6961928f, -0.52507305f, -0.3949175f);
  } else if (A == kNf4) {
    four = is_late ? vec4(0.44070983f, 0.562617f, 0.72295684f, 1.0f)
                   : vec4(0.0795803f, 0.1609302f, 0.2461123f, 0.33791524f);
  }
  const float level = (code & 2) != 0 ? ((code & 1) != 0 ? four.w : four.z) : ((code & 1) != 0 ? four.y : four.x);
  return A == kFp4 && (code & 8) != 0 ? -level : level;
}

FN vec4 from_float_levels(uint codes, float scale) {
  return vec4(float_level(codes), float_level(codes >> 4), float_level(codes >> 8), float_level(codes >> 12)) * scale;
}

/// From a piece of any floats but F32.
FN Octet from_piece(uvec4 words) {
  if (A == kF16 || has_palette(A)) return from_halves(words);
  if (A == kBf16) return from_brain_floats(words);
  Octet v;
  const float scale = uintBitsToFloat(words.z);
  v.low = A == kFp8 ? from_small_floats(words.x, scale) : from_float_levels(words.x, scale);
  v.high = A == kFp8 ? from_small_floats(words.y, scale) : from_float_levels(words.x >> 16, scale);
  return v;
}

/// Weights 8 o to 8 o + 7 of a group of floats.
FN Octet load_floats(Weights weights, uint row, uint group, uint o) {
  const uvec4 words = load_piece(weights, row, group, A == kF32 ? 2 * o : o);
  if (A != kF32) return from_piece(words);
  Octet v;
  v.low = uintBitsToFloat(words);
  v.high = uintBitsToFloat(load_piece(weights, row, group, 2 * o + 1));
  return v;
}
