// What several kernels need. No compiler may fuse a product and a sum, for two kernels that must give the same bits
// could then differ. So loops call fma() themselves.

/// Eight consecutive numbers.
struct Octet {
  vec4 low;
  vec4 high;
};

CONSTANT float kLowest = -1e30f;
/// The score of a position that is not seen. Its weight is zero even if the largest score so far is kLowest.
CONSTANT float kUnseen = 2.0f * kLowest;
CONSTANT float kLargestHalf = 65504.0f;
CONSTANT uint kMagnitude = 0x7fffffffu;

FN uint divide_up(uint count, uint size) { return (count + size - 1) / size; }
FN float sum_of(vec4 v) { return (v.x + v.y) + (v.z + v.w); }
FN float plus_dot(vec4 a, vec4 b, float sum) { return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum)))); }
FN float largest_of(vec4 v) { return max(max(abs(v.x), abs(v.y)), max(abs(v.z), abs(v.w))); }
FN float element(Octet v, uint i) { return i < 4 ? v.low[i % 4] : v.high[i % 4]; }

/// A team is LANES neighbouring threads.
FN float team_sum(float v) {
  UNROLL for (uint mask = 1; mask < 32; mask *= 2) {
    if (mask < LANES) v += subgroupShuffleXor(v, mask);
  }
  return v;
}

FN float team_largest(float v) {
  UNROLL for (uint mask = 1; mask < 32; mask *= 2) {
    if (mask < LANES) v = max(v, subgroupShuffleXor(v, mask));
  }
  return v;
}

/// Four floats of a row, with zeros past its end.
FN vec4 quad_of(Address rows, uint row, uint columns, uint column) {
  if (column >= columns) return vec4(0.0f);
  const uint at = row * columns + column;
  if (columns % 4 == 0) return uintBitsToFloat(QUADS(rows)[at / 4]);
  vec4 v = vec4(0.0f);
  UNROLL for (uint i = 0; i < 4; ++i) {
    if (column + i < columns) v[i] = FLOATS(rows)[at + i];
  }
  return v;
}

/// Leaves out what lies past the row's end.
FN void put_quad(Address rows, uint row, uint columns, uint column, vec4 v) {
  if (column >= columns) return;
  const uint at = row * columns + column;
  if (columns % 4 == 0) {
    QUADS(rows)[at / 4] = floatBitsToUint(v);
    return;
  }
  UNROLL for (uint i = 0; i < 4; ++i) {
    if (column + i < columns) FLOATS(rows)[at + i] = v[i];
  }
}

FN Octet octet_of(Address rows, uint row, uint columns, uint column) {
  Octet v;
  v.low = quad_of(rows, row, columns, column);
  v.high = quad_of(rows, row, columns, column + 4);
  return v;
}

FN float plus_dot(Octet a, Octet b, float sum) { return plus_dot(a.high, b.high, plus_dot(a.low, b.low, sum)); }

FN Octet from_halves(uvec4 words) {
  Octet v;
  v.low = vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
  v.high = vec4(unpackHalf2x16(words.z), unpackHalf2x16(words.w));
  return v;
}

FN uvec4 to_halves(Octet v) {
  return uvec4(packHalf2x16(vec2(v.low.x, v.low.y)), packHalf2x16(vec2(v.low.z, v.low.w)),
               packHalf2x16(vec2(v.high.x, v.high.y)), packHalf2x16(vec2(v.high.z, v.high.w)));
}

/// What is too large becomes the largest half, and a NaN stays.
FN uint finite_halves(float x, float y) {
  return packHalf2x16(vec2(abs(x) > kLargestHalf ? (x > 0.0f ? kLargestHalf : -kLargestHalf) : x,
                           abs(y) > kLargestHalf ? (y > 0.0f ? kLargestHalf : -kLargestHalf) : y));
}

FN float signed_byte(uint word, uint i) { return float(int(word << (24 - 8 * i)) >> 24); }
FN vec4 from_bytes(uint word) {
  return vec4(signed_byte(word, 0), signed_byte(word, 1), signed_byte(word, 2), signed_byte(word, 3));
}

FN uint to_bytes(vec4 v) {
  uint word = 0;
  UNROLL for (uint i = 0; i < 4; ++i) word |= (uint(int(roundEven(v[i]))) & 255) << 8 * i;
  return word;
}

/// The bits of the largest magnitude. Comparing bits keeps a NaN, which a float's maximum would drop.
FN uint peak_bits(Octet v) {
  uint peak = 0;
  UNROLL for (uint i = 0; i < 8; ++i) peak = max(peak, floatBitsToUint(element(v, i)) & kMagnitude);
  return peak;
}

/// A share of a group in kByteRow.
struct RoundedInputs {
  uvec4 codes;  ///< in the first and third thread
  vec4 terms;   ///< in the first: the scale, the sums of the two halves, and their sum
};

/// Four neighbouring threads round a group together.
FN RoundedInputs round_inputs(Octet v) {
  uint bits = peak_bits(v);
  bits = max(bits, subgroupShuffleXor(bits, 1));
  bits = max(bits, subgroupShuffleXor(bits, 2));
  const float peak = uintBitsToFloat(bits);
  const float inverse = peak > 1e-30f ? 127.0f / peak : 0.0f;
  const uint low = to_bytes(v.low * inverse);
  const uint high = to_bytes(v.high * inverse);
  int sum = add_byte_products(low, 0x01010101u, add_byte_products(high, 0x01010101u, 0));
  sum += subgroupShuffleXor(sum, 1);
  const int other = subgroupShuffleXor(sum, 2);
  RoundedInputs result;
  result.codes = uvec4(low, high, subgroupShuffleXor(low, 1), subgroupShuffleXor(high, 1));
  result.terms = vec4(1.0f, float(sum), float(other), float(sum + other)) * (peak / 127.0f);
  return result;
}

/// As on the CPU.
FN float exact_gelu(float x) {
  const float s = min(abs(x), 6.0f);
  const float high = -3.68415266e-2f + s * (5.48718264e-3f + s * (-4.99407819e-4f + s * 1.91751387e-5f));
  return (x < 0.0f ? 0.0f : x) - s * exp(-0.693146706f + s * (-0.797907174f + s * (-0.318133652f + s * high)));
}

FN float activated(uint activation, float x) {
  if (activation == kNoActivation) return x;
  if (activation == kExactGelu) return exact_gelu(x);
  const float argument = activation == kSilu ? x : x * (1.5957691216f + 0.0713548163f * x * x);
  return x / (1.0f + exp(min(-argument, 80.0f)));
}

FN float sigmoid(float x) { return 1.0f / (1.0f + exp(min(-x, 80.0f))); }
FN float squashed(float x) { return 2.0f * sigmoid(2.0f * x) - 1.0f; }  // tanh

FN float softplus(float x) {
  const float small = exp(-abs(x));
  // A GPU's logarithm is poor near one.
  return max(x, 0.0f) +
         (small < 0.03f ? small * (1.0f - small * (0.5f - small * (1.0f / 3.0f - small / 4.0f))) : log(1.0f + small));
}

/// With any activation up to kClamped. Without a factor, that must be one.
FN float gated_by(uint activation, float x, bool has_factor, float factor) {
  if (activation == kSigmoid) return sigmoid(x) * factor;
  if (activation == kTanh) return squashed(x) * factor;
  if (activation != kClamped) return activated(activation, x) * factor;
  const float gate = x > 7.0f ? 7.0f : x;
  return gate * sigmoid(1.702f * gate) * (has_factor ? max(-7.0f, min(factor, 7.0f)) + 1.0f : 1.0f);
}

FN float gated(uint activation, float x, Address factors, uint at) {
  return gated_by(activation, x, factors != 0, factors == 0 ? 1.0f : FLOATS(factors)[at]);
}

FN float stream_feature(StreamRows streams, uint token, uint number, uint feature) {
  if (number < streams.in_first)
    return FLOATS(streams.first)[(token * streams.in_first + number) * streams.size + feature];
  return FLOATS(
      streams.rest)[(token * (streams.count - streams.in_first) + number - streams.in_first) * streams.size + feature];
}

/// The expert of a token's slot.
FN uint routed(Address routes, uint slots, uint token, uint slot) {
  return routes == 0 ? slot : uint(FLOATS(routes)[token * 2 * slots + slot]);
}

FN float with_bias(Projection projection, uint row, float product) {
  return product * projection.scale + (projection.bias == 0 ? 0.0f : FLOATS(projection.bias)[row]);
}

FN void write_product(Projection projection, uint token, uint row, float product, float factor) {
  const uint at = token * projection.weights.rows + row;
  float result = activated(projection.activation, with_bias(projection, row, product)) * factor;
  if (projection.factor != 0) result *= FLOATS(projection.factor)[at];
  if (projection.residual != 0) result += FLOATS(projection.residual)[at];
  FLOATS(projection.outputs)[at] = result;
}

/// `head` counts the heads of all tokens.
FN float sink_of(Attend attend, uint head) {
  return FLOATS(attend.sinks)[attend.has_own_sinks != 0 ? head : head % attend.heads.query_heads];
}

/// Where the cache has a head of this position. The value heads are numbered after the key heads.
FN Address cached_head(Heads heads, uint cache, uint table, uint position, uint head) {
  return ADDRESSES(heads.pages)[table + position / kPagePositions] +
         Address(heads.layer_offset + head * cached_head_bytes(cache, heads.padded_size));
}
