// Routes a token to its experts. A workgroup takes a token, and each thread finds the ranks of some experts.
SHARED float expert_merits[kMostExperts];
SHARED float group_merits[kMostExperts / 2];

KERNEL(choose, Choose, 128)

FN float logit_of(uint expert) { return FLOATS(p.logits)[WORKGROUP.x * p.experts + expert]; }

/// `softmax` is the largest logit, and the sum of the exponentials relative to it.
FN float score_of(uint expert, vec2 softmax) {
  if (p.scoring == kRootSoftplusScores) return sqrt(softplus(logit_of(expert)));
  return p.scoring == kSigmoidScores ? sigmoid(logit_of(expert)) : exp(logit_of(expert) - softmax.x) / softmax.y;
}

FN uint precedes(float other, uint other_number, float own, uint own_number) {
  return other > own || (other == own && other_number < own_number) ? 1 : 0;
}

FN void close_groups() {
  const uint size = p.experts / p.groups;
  for (uint group = THREAD; group < p.groups; group += THREADS) {
    float best = kLowest;
    float second = kLowest;
    for (uint i = group * size; i < (group + 1) * size; ++i) {
      second = max(second, min(best, expert_merits[i]));
      best = max(best, expert_merits[i]);
    }
    group_merits[group] = p.scoring == kSoftmaxScores ? best : best + second;
  }
  barrier();
  for (uint expert = THREAD; expert < p.experts; expert += THREADS) {
    uint rank = 0;
    for (uint group = 0; group < p.groups; ++group)
      rank += precedes(group_merits[group], group, group_merits[expert / size], expert / size);
    if (rank >= p.open_groups) expert_merits[expert] = kLowest;
  }
  barrier();
}

/// At least the count, if it is not chosen. The token's routes start at `first`.
FN uint slot_of(uint expert, uint first) {
  uint rank = 0;
  if (p.preset != 0) {
    while (rank < p.count && uint(FLOATS(p.preset)[first + rank]) != expert) ++rank;
    return rank;
  }
  for (uint other = 0; other < p.experts; ++other)
    rank += precedes(expert_merits[other], other, expert_merits[expert], expert);
  return rank;
}

FN void main() {
  await_input();
  vec2 softmax = vec2(kLowest, 0.0f);
  for (uint expert = THREAD; expert < p.experts; expert += THREADS) softmax.x = max(softmax.x, logit_of(expert));
  softmax.x = workgroup_largest(softmax.x, THREADS);
  for (uint expert = THREAD; expert < p.experts; expert += THREADS) softmax.y += exp(logit_of(expert) - softmax.x);
  softmax.y = workgroup_sum(softmax.y, THREADS);
  for (uint expert = THREAD; expert < p.experts; expert += THREADS) {
    const float merit = score_of(expert, softmax) + (p.bias == 0 ? 0.0f : FLOATS(p.bias)[expert]);
    // A NaN would leave ranks without an expert.
    expert_merits[expert] = (floatBitsToUint(merit) & kMagnitude) < 0x7e000000u ? merit : 0.0f;
  }
  barrier();
  if (p.groups > 1) close_groups();

  const uint first = WORKGROUP.x * 2 * p.count;
  float sum = 0.0f;
  for (uint expert = THREAD; expert < p.experts; expert += THREADS) {
    const uint rank = slot_of(expert, first);
    if (rank < p.count) {
      FLOATS(p.outputs)[first + rank] = float(expert);
      head_features[rank] =
          score_of(expert, softmax) * (p.preset == 0 ? 1.0f : FLOATS(p.preset)[first + p.count + rank]);
      sum += head_features[rank];
    }
  }
  sum = workgroup_sum(sum, THREADS);
  for (uint slot = THREAD; slot < p.count; slot += THREADS) FLOATS(p.outputs)
  [first + p.count + slot] = head_features[slot] * p.scale / (p.normalizes != 0 ? sum + 1e-20f : 1.0f);
}

END_KERNEL
