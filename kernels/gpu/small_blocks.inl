// Reading group g of the block at byte b, for the encodings of kernels/blocks/small_blocks.h.

/// Codes 4 w to 4 w + 3, each one more than its multiple of the scale.
FN uint ternary_codes(Address data, uint b, uint g, uint w) {
  if (A == kTq20) return fields(word_at(data, b + g / 4 * 32 + 4 * w), g % 4 * 2, 2);
  if (A == kQ10) return 2 * spread_bits(word_at(data, b + 2 + 4 * g) >> 4 * w);
  if (A == kQ20) {
    const uint crumbs = word_at(data, b + 2 + 8 * g + w / 4 * 4) >> w % 4 * 8 & 255;
    return (crumbs | crumbs << 6 | crumbs << 12 | crumbs << 18) & 0x03030303u;
  }
  // Five groups are the digits of the first 32 bytes, five half groups those of the next 16, and the rest of the
  // last 4.
  const bool is_last = g == 7 && w >= 4;
  const uint digit = g < 5 ? g : is_last ? w % 4 : 2 * (g - 5) + w / 4;
  const uint power = digit == 4 ? 81 : 0x1b090301u >> 8 * digit & 255;
  const uint fractions = word_at(data, b + (g < 5 ? 4 * w : is_last ? 48 : 32 + w % 4 * 4));
  const uint even = ((fractions & 0x00ff00ffu) * power & 0x00ff00ffu) * 3;
  const uint odd = ((fractions >> 8 & 0x00ff00ffu) * power & 0x00ff00ffu) * 3;
  return (even >> 8 & 0x00030003u) | (odd & 0x03000300u);
}

FN uint with_parity(uint signs) { return (signs & 127) | uint(bitCount(signs & 127) % 2) << 7; }

/// Negates those of four levels whose bit is set. No level is zero, so nothing is carried into the next.
FN uint with_signs(uint levels, uint signs) { return (levels ^ spread_bits(signs) * 255) + spread_bits(signs); }

FN uvec2 signed_entry(Address book, uint entry, uint signs) {
  const uvec2 levels = PAIRS(book)[entry];
  return uvec2(with_signs(levels.x, signs), with_signs(levels.y, signs >> 4));
}

/// The book has each level plus eight, so with the shift of one the zero point is nine.
FN uvec2 shifted_entry(Address book, uint entry, bool is_minus) {
  const uvec2 levels = PAIRS(book)[entry];
  const uint shift = is_minus ? 0u : 0x02020202u;
  return uvec2(levels.x + shift, levels.y + shift);
}

/// Codes 8 r to 8 r + 7.
FN uvec2 book_codes(Address book, Address data, uint b, uint g, uint r) {
  if (A == kIq1S || A == kIq1M) {
    const uint first = b + (A == kIq1S ? 2 : 0);
    const uint rest = short_at(data, first + 32 + 2 * g);
    const uint high = rest >> (A == kIq1S ? 3 : 4) * r;
    const uint entry = (word_at(data, first + 4 * g) >> 8 * r & 255) | (high & 7) << 8;
    return shifted_entry(book, entry, (A == kIq1S ? rest >> 15 : high & 8) != 0);
  }
  if (A == kIq2Xxs) {
    return signed_entry(book, word_at(data, b + 2 + 8 * g) >> 8 * r & 255,
                        with_parity(word_at(data, b + 6 + 8 * g) >> 7 * r));
  }
  if (A == kIq2S) {
    const uint entry = (word_at(data, b + 2 + 4 * g) >> 8 * r & 255) | (byte_at(data, b + 66 + g) >> 2 * r & 3) << 8;
    return signed_entry(book, entry, word_at(data, b + 34 + 4 * g) >> 8 * r);
  }
  const uint run = word_at(data, b + 2 + 8 * g + r / 2 * 4) >> r % 2 * 16 & 0xffff;
  if (A == kIq2Xs) return signed_entry(book, run & 511, with_parity(run >> 9));
  const uint ninth = A == kIq3S ? byte_at(data, b + 66 + g) >> 2 * r : 0;
  const uint signs =
      A == kIq3S ? word_at(data, b + 74 + 4 * g) >> 8 * r : with_parity(word_at(data, b + 66 + 4 * g) >> 7 * r);
  return uvec2(with_signs(WORDS(book)[(run & 255) | (ninth & 1) << 8], signs),
               with_signs(WORDS(book)[run >> 8 | (ninth & 2) << 7], signs >> 4));
}

/// The number s of half i of the group.
FN uint book_scale(Address data, uint b, uint g, uint i) {
  if (A == kIq1S) return short_at(data, b + 34 + 2 * g) >> 12 & 7;
  if (A == kIq1M) return short_at(data, b + 48 + g / 2 * 2) >> 3 * (g % 2 * 2 + i) & 7;
  if (A == kIq2Xxs) return word_at(data, b + 6 + 8 * g) >> 28;
  if (A == kIq3Xxs) return word_at(data, b + 66 + 4 * g) >> 28;
  if (A == kIq3S) return byte_at(data, b + 106 + g / 2) >> g % 2 * 4 & 15;
  return byte_at(data, b + block_bytes() - 8 + g) >> 4 * i & 15;
}

FN Raw book_group(Address book, Address data, uint b, uint g) {
  Raw raw;
  uvec2 runs[4];
  UNROLL for (uint r = 0; r < 4; ++r) runs[r] = book_codes(book, data, b, g, r);
  raw.codes = uvec4(runs[0], runs[1]);
  raw.extra_codes = uvec4(runs[2], runs[3]);
  raw.group_bytes = 0;
  UNROLL for (uint i = 0; i < 2; ++i) raw.group_bytes |= (2 * book_scale(data, b, g, i) + 1) << 8 * i;
  raw.block_word = A == kIq1M ? 0 : short_at(data, b);
  UNROLL for (uint quarter = 0; quarter < 4; ++quarter) {
    if (A == kIq1M) raw.block_word |= short_at(data, b + 48 + 2 * quarter) >> 12 << 4 * quarter;
  }
  return raw;
}
