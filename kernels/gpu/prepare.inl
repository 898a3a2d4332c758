// Normalizes rows, and gives them the form A. A workgroup takes a row, and a thread eight columns at a time.
KERNEL(prepare, Preparation, 256)

FN uint own_row() { return WORKGROUP.y * WORKGROUPS.x + WORKGROUP.x; }

/// The mean, and the factor that makes the variance one.
FN vec2 statistics() {
  const uint first = own_row() * p.columns;
  float mean = 0.0f;
  if (p.is_centered != 0) {
    for (uint i = THREAD; i < p.columns; i += THREADS) mean += FLOATS(p.inputs)[first + i];
    mean = workgroup_sum(mean, THREADS) / float(p.columns);
  }
  float squares = 0.0f;
  for (uint i = THREAD; i < p.columns; i += THREADS) {
    const float x = FLOATS(p.inputs)[first + i] - mean;
    squares += x * x;
  }
  return vec2(mean, 1.0f / sqrt(workgroup_sum(squares, THREADS) / float(p.columns) + p.epsilon));
}

FN vec4 normalized_quad(uint column, vec2 norm) {
  vec4 v = quad_of(p.inputs, own_row(), p.columns, column);
  if (p.gain != 0) v = (v - vec4(norm.x)) * norm.y * quad_of(p.gain, 0, p.columns, column);
  if (p.bias != 0) v += quad_of(p.bias, 0, p.columns, column);
  return v;
}

FN Octet normalized(uint octet, vec2 norm) {
  Octet v;
  v.low = normalized_quad(8 * octet, norm);
  v.high = normalized_quad(8 * octet + 4, norm);
  return v;
}

FN void write_halves(vec2 norm) {
  const uint octets = divide_up(p.columns, kHalfColumns) * (kHalfColumns / 8);
  float peak = 1e-20f;
  for (uint octet = THREAD; octet < octets; octet += THREADS) {
    peak = max(peak, uintBitsToFloat(peak_bits(normalized(octet, norm))));
  }
  // A power of two, so that dividing is exact. It leaves the peak from 2^14 to 2^15.
  const uint exponent = (floatBitsToUint(workgroup_largest(peak, THREADS)) >> 23) - 14;
  if (THREAD == 0) WORDS(p.token_scales)[own_row()] = exponent << 23;
  for (uint octet = THREAD; octet < octets; octet += THREADS) {
    Octet v = normalized(octet, norm);
    v.low = v.low * uintBitsToFloat((254 - exponent) << 23);
    v.high = v.high * uintBitsToFloat((254 - exponent) << 23);
    QUADS(p.outputs)[own_row() * octets + octet] = to_halves(v);
  }
}

FN void write_octet(uint octet, Octet v) {
  const uint groups = divide_up(p.columns, kGroup);
  const uint group = octet / 4;
  if (A == kByteRow) {
    const RoundedInputs rounded = round_inputs(v);
    if (group >= groups) return;
    if (octet % 2 == 0) QUADS(p.outputs)[(own_row() * 3 + octet / 2 % 2) * groups + group] = rounded.codes;
    if (octet % 4 == 0) QUADS(p.outputs)[(own_row() * 3 + 2) * groups + group] = floatBitsToUint(rounded.terms);
  } else if (A == kFloatRow) {
    if (group >= groups) return;
    QUADS(p.outputs)[(own_row() * 8 + octet % 4 * 2) * groups + group] = floatBitsToUint(v.low);
    QUADS(p.outputs)[(own_row() * 8 + octet % 4 * 2 + 1) * groups + group] = floatBitsToUint(v.high);
  } else {
    UNROLL for (uint i = 0; i < 8; ++i) {
      if (8 * octet + i < p.columns) FLOATS(p.outputs)[own_row() * p.columns + 8 * octet + i] = element(v, i);
    }
  }
}

FN void main() {
  await_input();
  vec2 norm = vec2(0.0f, 1.0f);
  if (p.gain != 0) norm = statistics();
  if (A == kHalfRow) {
    write_halves(norm);
    return;
  }
  const uint octets = divide_up(p.columns, 8 * LANES) * LANES;  // for whole teams
  for (uint octet = THREAD; octet < octets; octet += THREADS) write_octet(octet, normalized(octet, norm));
}

END_KERNEL
