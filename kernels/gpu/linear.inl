// Linear attention. A workgroup takes kLinearFeatures of one head through the tokens of a sequence. The state goes
// by head, value feature and key feature, the last padded to 16. Each token needs the state after the one before, so
// all else is loaded for kLinearTokens at once.
CONSTANT uint kLinearTokens = 16, kLinearQuads = kLargestLinearKey / 4;
SHARED vec4 linear_keys[kLinearTokens][kLinearQuads];
SHARED vec4 linear_queries[kLinearTokens][kLinearQuads];
SHARED float linear_values[kLinearTokens][kLinearFeatures];
SHARED vec2 linear_gates[kLinearTokens];  // the factors of the state and of the change
SHARED Address linear_saves[kLinearTokens];

KERNEL(linear, Scan, 4 * kLinearFeatures)

FN float sum_of_four(float own) {
  const float pair = own + subgroupShuffleXor(own, 1);
  return pair + subgroupShuffleXor(pair, 2);
}

/// Among the features of all heads.
FN uint feature_at(uint i) {
  return WORKGROUP.y * p.value_size + min(WORKGROUP.x * kLinearFeatures + i, p.value_size - 1);
}

FN void load_tokens(uint first, uint count) {
  const uint head = WORKGROUP.y;
  const uint key_head = p.neighbours_share != 0 ? head / (p.heads / p.key_heads) : head % p.key_heads;
  const uint place = THREAD % kLinearQuads;  // of a quad, and of a value
  vec4 keys[kLinearTokens / 4];
  vec4 queries[kLinearTokens / 4];
  vec4 values;
  UNROLL for (uint i = 0; i < kLinearTokens / 4; ++i) {
    const uint token = first + min(4 * i + THREAD / kLinearQuads, count - 1);
    keys[i] = quad_of(p.keys, token * p.key_heads + key_head, p.key_size, 4 * place);
    queries[i] = quad_of(p.queries, token * p.key_heads + key_head, p.key_size, 4 * place);
    values[i] = FLOATS(p.values)[token * p.heads * p.value_size + feature_at(place)];
  }
  if (THREAD < count) {
    const uint at = (first + THREAD) * p.heads + head;
    const float time = softplus(FLOATS(p.decays)[at]);
    linear_gates[THREAD] =
        vec2(exp(FLOATS(p.rates)[head] * time), p.strengths == 0 ? time : sigmoid(FLOATS(p.strengths)[at]));
    linear_saves[THREAD] = ADDRESSES(p.recurrence.saves)[first + THREAD];
  }
  UNROLL for (uint i = 0; i < kLinearTokens / 4; ++i) {
    linear_keys[4 * i + THREAD / kLinearQuads][place] = keys[i];
    linear_queries[4 * i + THREAD / kLinearQuads][place] = queries[i];
    linear_values[4 * i + THREAD / kLinearQuads][place] = values[i];
  }
}

FN void main() {
  await_input();
  const bool exists = WORKGROUP.x * kLinearFeatures + THREAD / 4 < p.value_size;
  const uint feature = feature_at(THREAD / 4);
  const uint quads = divide_up(p.key_size, 16);
  const uint own = p.recurrence.offset / 16 + feature * 4 * quads + THREAD % 4;
  const uvec2 segment = PAIRS(p.recurrence.segments)[WORKGROUP.z];
  const Address start = ADDRESSES(p.recurrence.starts)[WORKGROUP.z];
  const float skip = p.skips == 0 ? 0.0f : FLOATS(p.skips)[WORKGROUP.y];
  vec4 state[kLinearQuads / 4];
  UNROLL for (uint i = 0; i < kLinearQuads / 4; ++i) state[i] =
      exists && i < quads && start != 0 ? uintBitsToFloat(QUADS(start)[own + 4 * i]) : vec4(0.0f);

  for (uint first = segment.x; first < segment.x + segment.y; first += kLinearTokens) {
    const uint count = min(kLinearTokens, segment.x + segment.y - first);
    load_tokens(first, count);
    barrier();
    for (uint t = 0; t < count; ++t) {
      vec4 key[kLinearQuads / 4];
      vec4 recalled = vec4(0.0f);
      UNROLL for (uint i = 0; i < kLinearQuads / 4; ++i) {
        key[i] = linear_keys[t][4 * i + THREAD % 4];
        recalled = fma(state[i], key[i], recalled);
      }
      const vec2 gates = linear_gates[t];
      const float value = linear_values[t][THREAD / 4];
      const float known = gates.x * sum_of_four(sum_of(recalled));
      const float change = (p.strengths == 0 ? value : value - known) * gates.y;
      vec4 answers = vec4(0.0f);
      UNROLL for (uint i = 0; i < kLinearQuads / 4; ++i) {
        state[i] = fma(state[i], vec4(gates.x), key[i] * change);
        answers = fma(state[i], linear_queries[t][4 * i + THREAD % 4], answers);
      }
      const float answer = sum_of_four(sum_of(answers)) + skip * value;
      if (exists && THREAD % 4 == 0) FLOATS(p.outputs)[(first + t) * p.heads * p.value_size + feature] = answer;
      const Address save = linear_saves[t];
      if (exists && save != 0) {
        UNROLL for (uint i = 0; i < kLinearQuads / 4; ++i) {
          if (i < quads) QUADS(save)[own + 4 * i] = floatBitsToUint(state[i]);
        }
      }
    }
    barrier();
  }
}

END_KERNEL
