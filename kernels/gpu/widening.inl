// From a group of encoding A to halves.

/// As it was loaded.
struct Narrow {
  Raw raw;
  uvec4 pieces[4];  ///< of floats
};

/// Past the last group, where the inputs are zeros, it gives that one.
FN Narrow load_narrow(Weights weights, uint row, uint group) {
  const uint own_group = min(group, groups_in(weights) - 1);
  Narrow narrow;
  if (!is_float(A)) narrow.raw = load_group(weights, row, own_group);
  UNROLL for (uint o = 0; o < 4; ++o) {
    if (is_float(A)) narrow.pieces[o] = load_piece(weights, row, own_group, o);
  }
  return narrow;
}

/// The scale of each half of a group and then its offset, each twice as a half.
FN uvec4 half_terms(Narrow narrow) {
  uvec4 words = uvec4(0u);
  if (is_float(A)) return words;
  const vec4 terms = terms_of(narrow.raw);
  UNROLL for (uint i = 0; i < 4; ++i) words[i] = packHalf2x16(vec2(terms[i]));
  return words;
}

/// Weights 8 o to 8 o + 7.
FN uvec4 widened(Narrow narrow, uvec4 terms, uint o) {
  if (A == kF16) return narrow.pieces[o];
  if (is_float(A)) return to_halves(from_piece(narrow.pieces[o]));
  const uint ones = 0x3c003c00u;
  const uint start = (0xe400 + (has_signed_codes() ? 128 : zero_point())) * 0x10001u;  // from -1024 down
  uvec4 halves;
  UNROLL for (uint i = 0; i < 4; ++i) {
    const uint codes = codes_of(narrow.raw, 2 * o + i / 2) ^ (has_signed_codes() ? 0x80808080u : 0);
    const uint levels = multiply_add_halves(lifted_bytes(codes, i % 2), ones, start);
    halves[i] = multiply_add_halves(levels, terms[o / 2], has_offsets() ? terms[2 + o / 2] : 0);
  }
  return halves;
}
