// The gated delta rule. A workgroup takes kDeltaFeatures of one head through the tokens of a sequence. The state goes
// by head, value feature and key feature, the last padded to 16.
KERNEL(delta, Delta, 4 * kDeltaFeatures)

FN float sum_of_four(float own) {
  const float pair = own + subgroupShuffleXor(own, 1);
  return pair + subgroupShuffleXor(pair, 2);
}

/// This thread's quad number i of a query or a key.
FN vec4 share_of(Address heads, uint token, uint i) {
  return quad_of(heads, token * p.key_heads + WORKGROUP.y % p.key_heads, p.key_size, 16 * i + THREAD % 4 * 4);
}

FN void main() {
  await_input();
  const uint head = WORKGROUP.y;
  const bool exists = WORKGROUP.x * kDeltaFeatures + THREAD / 4 < p.value_size;
  const uint feature = head * p.value_size + min(WORKGROUP.x * kDeltaFeatures + THREAD / 4, p.value_size - 1);
  const uint quads = divide_up(p.key_size, 16);
  const uint own = p.recurrence.offset / 16 + feature * 4 * quads + THREAD % 4;
  const uvec2 segment = PAIRS(p.recurrence.segments)[WORKGROUP.z];
  const Address start = ADDRESSES(p.recurrence.starts)[WORKGROUP.z];
  vec4 state[kLargestDeltaKey / 16];
  UNROLL for (uint i = 0; i < kLargestDeltaKey / 16; ++i) state[i] =
      exists && i < quads && start != 0 ? uintBitsToFloat(QUADS(start)[own + 4 * i]) : vec4(0.0f);

  for (uint token = segment.x; token < segment.x + segment.y; ++token) {
    const float decay = FLOATS(p.decays)[token * p.heads + head];
    const float small = exp(-abs(decay));
    // A GPU's logarithm is poor near one.
    const float rest =
        small < 0.03f ? small * (1.0f - small * (0.5f - small * (1.0f / 3.0f - small / 4.0f))) : log(1.0f + small);
    const float fading = exp(FLOATS(p.rates)[head] * (max(decay, 0.0f) + rest));
    vec4 key[kLargestDeltaKey / 16];
    vec4 recalled = vec4(0.0f);
    UNROLL for (uint i = 0; i < kLargestDeltaKey / 16; ++i) {
      key[i] = share_of(p.keys, token, i);
      recalled += state[i] * key[i];
    }
    const uint at = token * p.heads * p.value_size + feature;
    const float change = (FLOATS(p.values)[at] - fading * sum_of_four(sum_of(recalled))) *
                         sigmoid(FLOATS(p.strengths)[token * p.heads + head]);
    const Address save = ADDRESSES(p.recurrence.saves)[token];
    vec4 answers = vec4(0.0f);
    UNROLL for (uint i = 0; i < kLargestDeltaKey / 16; ++i) {
      state[i] = state[i] * fading + key[i] * change;
      answers += state[i] * share_of(p.queries, token, i);
      if (exists && i < quads && save != 0) QUADS(save)[own + 4 * i] = floatBitsToUint(state[i]);
    }
    const float answer = sum_of_four(sum_of(answers));
    if (exists && THREAD % 4 == 0) FLOATS(p.outputs)[at] = answer;
  }
}

END_KERNEL
