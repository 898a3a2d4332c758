// Normalizes rows, and gives them the form A, with B tokens in a tile. A workgroup takes a row.
KERNEL(prepare, Preparation, 256)

FN uint own_row() { return WORKGROUP.y * WORKGROUPS.x + WORKGROUP.x; }
FN uint input_row() { return p.shares_input != 0 ? WORKGROUP.y : own_row(); }

FN vec4 gain_at(uint column) { return quad_of(p.gain, p.has_own_gains != 0 ? WORKGROUP.x : 0, p.columns, column); }

/// Four quads, a group apart. Eight neighbouring threads then cover a run of kHalfColumns.
struct Comb {
  vec4 quads[4];
};

FN uint combs() { return divide_up(p.columns, kHalfColumns) * 8; }
FN uint column_of(uint comb, uint i) { return comb / 8 * kHalfColumns + i * kGroup + comb % 8 * 4; }

FN Comb comb_of(Address rows, uint row, uint comb) {
  Comb v;
  UNROLL for (uint i = 0; i < 4; ++i) v.quads[i] = quad_of(rows, row, p.columns, column_of(comb, i));
  return v;
}

FN float row_mean() {
  float sum = 0.0f;
  for (uint i = THREAD; i < p.columns; i += THREADS) sum += FLOATS(p.inputs)[input_row() * p.columns + i];
  return workgroup_sum(sum, THREADS) / float(p.columns);
}

struct Statistics {
  float mean;
  float factor;  ///< that makes the variance one, or clips
  float bound;   ///< of this thread's results
};

FN Statistics statistics() {
  Statistics found;
  found.mean = 0.0f;
  if (p.is_centered != 0) found.mean = row_mean();
  float squares = 0.0f;
  float peak = 0.0f;
  float largest_bias = 0.0f;
  for (uint comb = THREAD; comb < combs(); comb += THREADS) {
    const Comb inputs = comb_of(p.inputs, input_row(), comb);
    UNROLL for (uint i = 0; i < 4; ++i) {
      const uint column = column_of(comb, i);
      vec4 v = inputs.quads[i];
      UNROLL for (uint j = 0; j < 4; ++j) v[j] -= column + j < p.columns ? found.mean : 0.0f;
      const vec4 gained = p.gain == 0 ? v : v * gain_at(column);
      squares += p.clip == 0.0f ? sum_of(v * v) : sum_of(gained * gained);
      peak = max(peak, largest_of(gained));
      if (p.bias != 0) largest_bias = max(largest_bias, largest_of(quad_of(p.bias, 0, p.columns, column)));
    }
  }
  found.factor = 1.0f;
  if (p.gain != 0) {
    squares = workgroup_sum(squares, THREADS);
    found.factor = p.clip == 0.0f ? 1.0f / sqrt(squares / float(p.columns) + p.epsilon)
                                  : p.clip / max(p.clip, sqrt(squares) + p.epsilon);
  }
  found.bound = peak * found.factor + largest_bias;
  return found;
}

FN vec4 normalized(vec4 v, uint column, Statistics norm) {
  if (p.gain != 0) v = (v - vec4(norm.mean)) * norm.factor * gain_at(column);
  if (p.bias != 0) v += quad_of(p.bias, 0, p.columns, column);
  return v;
}

FN void write_halves(Statistics norm) {
  // A power of two, so that dividing is exact. It leaves the bound from 2^14 to 2^15.
  const uint exponent = (floatBitsToUint(workgroup_largest(max(norm.bound, 1e-20f), THREADS)) >> 23) - 14;
  const uint row = p.places == 0 ? own_row() : WORDS(p.places)[own_row()];
  if (THREAD == 0) WORDS(p.token_scales)[row] = exponent << 23;
  for (uint comb = THREAD; comb < combs(); comb += THREADS) {
    const Comb inputs = comb_of(p.inputs, input_row(), comb);
    uvec4 first;
    uvec4 last;
    UNROLL for (uint i = 0; i < 4; ++i) {
      const vec4 v = normalized(inputs.quads[i], column_of(comb, i), norm) * uintBitsToFloat((254 - exponent) << 23);
      first[i] = packHalf2x16(vec2(v.x, v.y));
      last[i] = packHalf2x16(vec2(v.z, v.w));
    }
    if (A == kTiledRow) {
      const uint tile = max(B, 1u);
      const uint at = (row / tile * combs() + comb - comb % 8) * 2 * B + tiled_place(row % tile, comb % 8);
      QUADS(p.outputs)[at] = first;
      QUADS(p.outputs)[at + 8 * B] = last;
    } else {
      UNROLL for (uint i = 0; i < 4; ++i) {
        PAIRS(p.outputs)[row * 4 * combs() + column_of(comb, i) / 4] = uvec2(first[i], last[i]);
      }
    }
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
    put_quad(p.outputs, own_row(), p.columns, 8 * octet, v.low);
    put_quad(p.outputs, own_row(), p.columns, 8 * octet + 4, v.high);
  }
}

FN void main() {
  await_input();
  const bool has_halves = A == kHalfRow || A == kTiledRow;
  Statistics norm = {0.0f, 1.0f, 0.0f};
  if (p.gain != 0 || has_halves) norm = statistics();
  if (has_halves) {
    write_halves(norm);
    return;
  }
  const uint octets = divide_up(p.columns, 8 * LANES) * LANES;  // for whole teams
  for (uint octet = THREAD; octet < octets; octet += THREADS) {
    Octet v = octet_of(p.inputs, input_row(), p.columns, 8 * octet);
    v.low = normalized(v.low, 8 * octet, norm);
    v.high = normalized(v.high, 8 * octet + 4, norm);
    write_octet(octet, v);
  }
}

END_KERNEL
