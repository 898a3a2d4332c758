// Products with the chosen experts, in decoding. A workgroup takes kFloatStreamRows for one slot of one token.
KERNEL(FloatExperts, Experts)
#include "kernels/gpu/weights.inl"

#include "kernels/gpu/metal/float_rows.inl"

FN void run() {
  const uint slot = WORKGROUP.y;
  const uint expert = routed(p.routes, p.slots, slot / p.slots, slot % p.slots);
  const uint first = WORKGROUP.x * kFloatStreamRows + THREAD / LANES * 4;
  uvec4 rows;
  UNROLL for (uint r = 0; r < 4; ++r) rows[r] = expert * p.rows + min(first + r, p.rows - 1);
  const uint input_row = p.shares_input != 0 ? slot / p.slots : slot;
  const FloatSums sums = multiply_rows(p.weights, p.weights, rows, p.inputs, uvec4(input_row), 1, 0);

  const uint lane = THREAD % LANES;
  if (lane >= 4 || first + lane >= p.rows) return;
  const uint at = slot * p.rows + first + lane;
  const float product = sums.of[0][lane] * FLOATS(p.scales)[expert] + (p.bias == 0 ? 0.0f : FLOATS(p.bias)[rows[lane]]);
  FLOATS(p.outputs)[at] = gated(p.activation, product, p.factors, at);
}

END_KERNEL(FloatExperts, Experts, 1)
