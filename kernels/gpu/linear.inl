// Linear attention. A workgroup takes kLinearFeatures of one head through the tokens of a sequence. The state goes
// by head, value feature and key feature, the last padded to 16.
KERNEL(linear, Scan, 4 * kLinearFeatures)

FN float sum_of_four(float own) {
  const float pair = own + subgroupShuffleXor(own, 1);
  return pair + subgroupShuffleXor(pair, 2);
}

/// This thread's quad number i of a query or a key.
FN vec4 share_of(Address heads, uint token, uint i) {
  const uint key_head = p.neighbours_share != 0 ? WORKGROUP.y / (p.heads / p.key_heads) : WORKGROUP.y % p.key_heads;
  return quad_of(heads, token * p.key_heads + key_head, p.key_size, 16 * i + THREAD % 4 * 4);
}

FN void main() {
  await_input();
  const uint head = WORKGROUP.y;
  const bool exists = WORKGROUP.x * kLinearFeatures + THREAD / 4 < p.value_size;
  const uint feature = head * p.value_size + min(WORKGROUP.x * kLinearFeatures + THREAD / 4, p.value_size - 1);
  const uint quads = divide_up(p.key_size, 16);
  const uint own = p.recurrence.offset / 16 + feature * 4 * quads + THREAD % 4;
  const uvec2 segment = PAIRS(p.recurrence.segments)[WORKGROUP.z];
  const Address start = ADDRESSES(p.recurrence.starts)[WORKGROUP.z];
  vec4 state[kLargestLinearKey / 16];
  UNROLL for (uint i = 0; i < kLargestLinearKey / 16; ++i) state[i] =
      exists && i < quads && start != 0 ? uintBitsToFloat(QUADS(start)[own + 4 * i]) : vec4(0.0f);

  for (uint token = segment.x; token < segment.x + segment.y; ++token) {
    const float time = softplus(FLOATS(p.decays)[token * p.heads + head]);
    const float fading = exp(FLOATS(p.rates)[head] * time);
    vec4 key[kLargestLinearKey / 16];
    vec4 recalled = vec4(0.0f);
    UNROLL for (uint i = 0; i < kLargestLinearKey / 16; ++i) {
      key[i] = share_of(p.keys, token, i);
      recalled = fma(state[i], key[i], recalled);
    }
    const uint at = token * p.heads * p.value_size + feature;
    const float value = FLOATS(p.values)[at];
    float change = value * time;
    if (p.strengths != 0)
      change = (value - fading * sum_of_four(sum_of(recalled))) * sigmoid(FLOATS(p.strengths)[token * p.heads + head]);
    const Address save = ADDRESSES(p.recurrence.saves)[token];
    vec4 answers = vec4(0.0f);
    UNROLL for (uint i = 0; i < kLargestLinearKey / 16; ++i) {
      state[i] = fma(state[i], vec4(fading), key[i] * change);
      answers = fma(state[i], share_of(p.queries, token, i), answers);
      if (exists && i < quads && save != 0) QUADS(save)[own + 4 * i] = floatBitsToUint(state[i]);
    }
    const float answer = sum_of_four(sum_of(answers)) + (p.skips == 0 ? 0.0f : FLOATS(p.skips)[head] * value);
    if (exists && THREAD % 4 == 0) FLOATS(p.outputs)[at] = answer;
  }
}

END_KERNEL
