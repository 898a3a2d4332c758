// Four rows of encoding A times a few rows of floats. Apple's GPUs multiply integers slowly, so codes become halves,
// which hold them exactly, and are multiplied with the inputs as they are. The order of a sum depends on the matrix
// alone.

/// By token, over the whole SIMD-group.
struct FloatSums {
  vec4 of[kStreamTokens];
  vec4 squares;  ///< of the inputs, if there is a gain
};

/// Codes 4 w to 4 w + 3, less the zero point. A byte in the place of a half's fraction adds to 1024.
FN vec4 levels_of(Raw raw, uint w) {
  const uint codes = codes_of(raw, w) ^ (has_signed_codes() ? 0x80808080u : 0u);
  const half2 start = half2(half(1024 + (has_signed_codes() ? 128u : zero_point())));
  const half2 even = as_type<half2>((codes & 0x00ff00ffu) | 0x64006400u) - start;
  const half2 odd = as_type<half2>((codes >> 8 & 0x00ff00ffu) | 0x64006400u) - start;
  return vec4(float(even.x), float(odd.x), float(even.y), float(odd.y));
}

/// The first two rows are of `first`, and the others of `second`. A lane takes a group of each at a time.
FN FloatSums multiply_rows(Weights first, Weights second, uvec4 rows, Address inputs, uvec4 input_rows, uint tokens,
                           Address gains) {
  FloatSums sums;
  sums.squares = vec4(0.0f);
  UNROLL for (uint t = 0; t < kStreamTokens; ++t) sums.of[t] = vec4(0.0f);
  for (uint group = THREAD % LANES; group < groups_in(first); group += LANES) {
    Raw raws[4];
    vec4 terms[4];
    UNROLL for (uint r = 0; r < 4; ++r) {
      if (is_float(A)) break;
      raws[r] = load_group(r < 2 ? first : second, rows[r], group);
      terms[r] = terms_of(raws[r]);
    }
    UNROLL for (uint o = 0; o < 4; ++o) {
      Octet weights[4];
      UNROLL for (uint r = 0; r < 4; ++r) {
        weights[r] = is_float(A) ? load_floats(r < 2 ? first : second, rows[r], group, o)
                                 : Octet{levels_of(raws[r], 2 * o), levels_of(raws[r], 2 * o + 1)};
      }
      UNROLL for (uint t = 0; t < kStreamTokens; ++t) {
        if (t >= tokens) break;
        Octet v = octet_of(inputs, input_rows[t], first.columns, group * kGroup + 8 * o);
        if (gains != 0) {
          const Octet gain = octet_of(gains, 0, first.columns, group * kGroup + 8 * o);
          sums.squares[t] = plus_dot(v, v, sums.squares[t]);
          v = Octet{v.low * gain.low, v.high * gain.high};
        }
        const float total = sum_of(v.low + v.high);
        UNROLL for (uint r = 0; r < 4; ++r) {
          const float sum = has_offsets() ? fma(terms[r][2 + o / 2], total, sums.of[t][r]) : sums.of[t][r];
          sums.of[t][r] =
              is_float(A) ? plus_dot(weights[r], v, sum) : fma(terms[r][o / 2], plus_dot(weights[r], v, 0.0f), sum);
        }
      }
    }
  }
  UNROLL for (uint t = 0; t < kStreamTokens; ++t) {
    if (t >= tokens) break;
    sums.of[t] = simd_sum(sums.of[t]);
  }
  sums.squares = simd_sum(sums.squares);
  return sums;
}
