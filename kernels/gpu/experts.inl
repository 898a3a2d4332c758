// Products with experts of encoding A, for many tokens. A workgroup takes kExpertRows of one expert, and finds the
// slots that chose it. A team then takes a row for four of those at a time.
SHARED uint found_slots[kExpertThreads];
SHARED uint chosen_slots[kExpertThreads];  // among the slots of all tokens

KERNEL(experts, Experts, kExpertThreads)
#include "weights.inl"

FN uint expert_at(uint token, uint slot) { return routed(p.routes, p.slots, token, slot); }

/// Lists the slots of THREADS tokens that chose this workgroup's expert, and gives their number.
FN uint find_slots(uint first_token) {
  const uint token = first_token + THREAD;
  uint own = kMagnitude;
  for (uint slot = 0; token < p.tokens && slot < p.slots; ++slot) {
    if (expert_at(token, slot) == WORKGROUP.y) own = token * p.slots + slot;
  }
  barrier();
  found_slots[THREAD] = own;
  barrier();
  uint before = 0;
  uint count = 0;
  for (uint other = 0; other < THREADS; ++other) {
    if (other == THREAD) before = count;
    if (found_slots[other] != kMagnitude) ++count;
  }
  if (own != kMagnitude) chosen_slots[before] = own;
  barrier();
  return count;
}

FN uvec4 input_piece(uint slot, uint group, uint plane) {
  const uint row = p.shares_input != 0 ? slot / p.slots : slot;
  return QUADS(p.inputs)[(row * (is_float(A) ? 8 : 3) + plane) * groups_in(p.weights) + group];
}

/// Adds the products of one group of a row with the first `count` of four slots.
FN vec4 plus_products(vec4 sums, uint row, uint group, uvec4 slots, uint count) {
  if (is_float(A)) {
    for (uint o = 0; o < 4; ++o) {
      const Octet weights = load_floats(p.weights, row, group, o);
      UNROLL for (uint t = 0; t < 4; ++t) {
        if (t >= count) break;
        sums[t] = plus_dot(weights.low, uintBitsToFloat(input_piece(slots[t], group, 2 * o)), sums[t]);
        sums[t] = plus_dot(weights.high, uintBitsToFloat(input_piece(slots[t], group, 2 * o + 1)), sums[t]);
      }
    }
    return sums;
  }
  const ByteGroup weights = as_bytes(load_group(p.weights, row, group));
  UNROLL for (uint t = 0; t < 4; ++t) {
    if (t >= count) break;
    ByteGroup inputs;
    inputs.first = input_piece(slots[t], group, 0);
    inputs.last = input_piece(slots[t], group, 1);
    inputs.terms = uintBitsToFloat(input_piece(slots[t], group, 2));
    sums[t] = plus_product(weights, inputs, sums[t]);
  }
  return sums;
}

FN void multiply(uint expert, uint row, uint first, uint count) {
  const uint stacked_row = expert * p.rows + min(row, p.rows - 1);
  uvec4 slots;
  UNROLL for (uint t = 0; t < 4; ++t) slots[t] = chosen_slots[first + min(t, count - 1)];
  vec4 sums = vec4(0.0f);
  for (uint group = THREAD % LANES; group < groups_in(p.weights); group += LANES)
    sums = plus_products(sums, stacked_row, group, slots, count);
  float own = 0.0f;
  UNROLL for (uint t = 0; t < 4; ++t) {
    const float sum = team_sum(sums[t]);
    if (t == THREAD % LANES) own = sum;
  }
  if (THREAD % LANES < count && row < p.rows) {
    const uint at = chosen_slots[first + THREAD % LANES] * p.rows + row;
    const float product = own * FLOATS(p.scales)[expert] + (p.bias == 0 ? 0.0f : FLOATS(p.bias)[stacked_row]);
    FLOATS(p.outputs)[at] = gated(p.activation, product, p.factors, at);
  }
}

FN void main() {
  await_input();
  for (uint token = 0; token < p.tokens; token += THREADS) {
    const uint count = find_slots(token);
    for (uint row = THREAD / LANES; row < kExpertRows; row += THREADS / LANES) {
      for (uint first = 0; first < count; first += 4)
        multiply(WORKGROUP.y, WORKGROUP.x * kExpertRows + row, first, min(count - first, 4u));
    }
  }
}

END_KERNEL
