// Products for a few tokens, which go as fast as the weights can be read. A is the encoding, and B the tokens, kFused
// or kRouted. A team takes two rows at a time, of one matrix or of a gate and its factor, and each lane takes groups of
// both. The order of a row's sum depends on the matrix alone.
SHARED uvec4 fused_inputs[3][kMostFusedColumns / kGroup];

KERNEL(stream, Product, kStreamThreads)
#include "projections.inl"

/// What a lane loads while it multiplies the one before.
struct Unit {
  Raw raws[2][2];  ///< by group and row
};

struct Sums {
  vec2 of[kStreamTokens];
};

FN uint unit_groups() { return weight_bits(A) <= 4 && B != kStreamTokens && !is_in_place() ? 2 : 1; }
/// Weights in place are decoded as they are loaded, so they would only take up registers.
FN bool loads_ahead() {
  if (is_float(A) || is_in_place()) return false;
  return B == kStreamTokens ? HAS_MANY_REGISTERS : true;
}

FN bool rounds_inputs() { return B == kFused || (B == kRouted && !is_float(A)); }
FN uint own_tokens() { return B == kStreamTokens ? kStreamTokens : 1u; }
FN uint token_at(uint t) { return WORKGROUP.y * own_tokens() + t; }
FN uint input_row(uint t) {
  return B == kRouted && p.routes.shares_input != 0 ? WORKGROUP.y / p.routes.slots : token_at(t);
}

/// What a workgroup multiplies.
struct Matrices {
  Weights first;
  Weights second;  ///< the factor, or else the first again
  uint expert;
};

/// Among the rows of all experts.
FN uint row_of(Matrices own, uint pair, uint r) {
  return own.expert * own.first.rows + min(p.is_gated != 0 ? pair : 2 * pair + r, own.first.rows - 1);
}

FN Unit load_unit(Matrices own, uint pair, uint start) {
  Unit unit;
  UNROLL for (uint i = 0; i < 2; ++i) {
    if (!loads_ahead() || i >= unit_groups()) break;
    const uint group = min(start + i * LANES + THREAD % LANES, groups_in(own.first) - 1);
    unit.raws[i][0] = packed_group(own.first, row_of(own, pair, 0), group);
    unit.raws[i][1] = packed_group(own.second, row_of(own, pair, 1), group);
  }
  return unit;
}

FN void put_rounded(uint plane, uint group, uvec4 piece) { fused_inputs[plane][group] = piece; }
#include "rounded_row.inl"

FN uvec4 piece_at(uint t, uint groups, uint group, uint plane) {
  return rounds_inputs() ? fused_inputs[plane][group] : input_piece(input_row(t), groups, group, plane);
}

FN Sums add_bytes(Sums sums, Raw first, Raw second, uint groups, uint group) {
  const ByteGroup upper = as_bytes(first);
  const ByteGroup lower = as_bytes(second);
  UNROLL for (uint t = 0; t < kStreamTokens; ++t) {
    if (t >= own_tokens()) break;
    ByteGroup inputs;
    inputs.first = piece_at(t, groups, group, 0);
    inputs.last = piece_at(t, groups, group, 1);
    inputs.terms = uintBitsToFloat(piece_at(t, groups, group, 2));
    sums.of[t].x = plus_product(upper, inputs, sums.of[t].x);
    sums.of[t].y = plus_product(lower, inputs, sums.of[t].y);
  }
  return sums;
}

FN Sums add_floats(Sums sums, Matrices own, uint pair, uint group) {
  UNROLL for (uint o = 0; o < 4; ++o) {
    const Octet upper = load_floats(own.first, row_of(own, pair, 0), group, o);
    const Octet lower = load_floats(own.second, row_of(own, pair, 1), group, o);
    UNROLL for (uint t = 0; t < kStreamTokens; ++t) {
      // Without the second condition, registers spill.
      if (t >= own_tokens() || (t > (has_palette(A) ? 0 : 1) && token_at(t) >= p.tokens)) break;
      const vec4 low = uintBitsToFloat(input_piece(input_row(t), groups_in(own.first), group, 2 * o));
      const vec4 high = uintBitsToFloat(input_piece(input_row(t), groups_in(own.first), group, 2 * o + 1));
      sums.of[t].x = plus_dot(upper.high, high, plus_dot(upper.low, low, sums.of[t].x));
      sums.of[t].y = plus_dot(lower.high, high, plus_dot(lower.low, low, sums.of[t].y));
    }
  }
  return sums;
}

FN float with_experts_bias(uint which, uint expert, uint row, float product) {
  const Projection own = p.projections[which];
  return product * FLOATS(own.scales)[expert] +
         (own.bias == 0 ? 0.0f : FLOATS(own.bias)[expert * own.weights.rows + row]);
}

/// `factor` counts only if the product is gated.
FN void write_slot(uint expert, uint row, float product, float factor) {
  const Projection own = p.projections[0];
  const uint at = WORKGROUP.y * own.weights.rows + row;
  const float x = with_experts_bias(0, expert, row, product);
  FLOATS(own.outputs)
  [at] = p.is_gated != 0 ? gated_by(own.activation, x, true, with_experts_bias(1, expert, row, factor))
                         : gated(own.activation, x, own.factor, at);
}

/// Lanes 0 and 1 write a row each.
FN void finish(uint which, uint expert, uint pair, Sums sums, float norm) {
  const uint lane = THREAD % LANES;
  UNROLL for (uint t = 0; t < kStreamTokens; ++t) {
    if (t >= own_tokens() || token_at(t) >= p.tokens) break;
    if (B == kStreamTokens && p.token_scales != 0) norm = FLOATS(p.token_scales)[token_at(t)];
    const float upper = team_sum(sums.of[t].x) * norm;
    const float lower = team_sum(sums.of[t].y) * norm;
    const uint row = p.is_gated != 0 ? pair : 2 * pair + lane;
    // After a `continue`, the lanes need not meet again for the next shuffle.
    const bool writes = lane < (p.is_gated != 0 ? 1 : 2) && row < p.projections[which].weights.rows;
    if (writes && B == kRouted) {
      write_slot(expert, row, lane == 0 ? upper : lower, lower);
    } else if (writes) {
      const float factor = p.is_gated != 0 ? with_bias(p.projections[1], row, lower) : 1.0f;
      write_product(p.projections[which], token_at(t), row, lane == 0 ? upper : lower, factor);
    }
  }
}

FN void main() {
  const uint which = own_projection();
  Matrices own = {p.projections[which].weights, p.projections[which].weights, 0u};
  if (p.is_gated != 0) own.second.data = p.projections[1].weights.data;
  if (B == kRouted) {
    await_input();
    own.expert = routed(p.routes.chosen, p.routes.slots, WORKGROUP.y / p.routes.slots, WORKGROUP.y % p.routes.slots);
  }
  const uint groups = groups_in(own.first);
  const uint pairs = p.is_gated != 0 ? own.first.rows : divide_up(own.first.rows, 2);
  const uint workgroups = p.projections[which].workgroups;
  const uint stride = workgroups * (THREADS / LANES);
  uint pair = THREAD / LANES * workgroups + own_workgroup() - p.projections[which].first_workgroup;

  Unit next = load_unit(own, pair, 0);  // while the kernel before this one ends
  await_product_input();
  float norm = 1.0f;
  if (B == kFused) norm = round_row(0, own.first.columns);
  if (B == kRouted && rounds_inputs()) round_row(input_row(0), own.first.columns);

  for (; pair < pairs; pair += stride) {
    Sums sums;
    UNROLL for (uint t = 0; t < kStreamTokens; ++t) sums.of[t] = vec2(0.0f, 0.0f);
    for (uint start = 0; start < groups; start += unit_groups() * LANES) {
      const Unit unit = next;
      const uint end = start + unit_groups() * LANES;
      if (end < groups || pair + stride < pairs) {
        next = load_unit(own, end < groups ? pair : pair + stride, end < groups ? end : 0);
      }
      UNROLL for (uint i = 0; i < 2; ++i) {
        const uint group = start + i * LANES + THREAD % LANES;
        if (i >= unit_groups() || group >= groups) break;
        Raw both[2] = {unit.raws[i][0], unit.raws[i][1]};
        UNROLL for (uint r = 0; r < 2; ++r) {
          if (!is_float(A) && !loads_ahead())
            both[r] = load_group(r == 0 ? own.first : own.second, row_of(own, pair, r), group);
        }
        sums = is_float(A) ? add_floats(sums, own, pair, group) : add_bytes(sums, both[0], both[1], groups, group);
      }
    }
    finish(which, own.expert, pair, sums, norm);
  }
  await_other_launches();
}

END_KERNEL
