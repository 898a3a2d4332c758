// What the threads of a workgroup work out together.

SHARED vec4 team_results[kStreamThreads / 4];
SHARED float head_features[kLargestHead];

/// The sum or the largest over the workgroup, all of whose threads call this.
FN vec4 reduce(vec4 v, bool is_sum, uint threads) {
  UNROLL for (uint mask = 1; mask < 32; mask *= 2) {
    if (mask >= LANES) break;
    const vec4 other = subgroupShuffleXor(v, mask);
    v = is_sum ? v + other : max(v, other);
  }
  barrier();
  if (THREAD % LANES == 0) team_results[THREAD / LANES] = v;
  barrier();
  v = team_results[0];
  for (uint team = 1; team < threads / LANES; ++team) v = is_sum ? v + team_results[team] : max(v, team_results[team]);
  return v;
}

FN float workgroup_sum(float v, uint threads) { return reduce(vec4(v), true, threads).x; }
FN float workgroup_largest(float v, uint threads) { return reduce(vec4(v), false, threads).x; }

/// A quad of the Hadamard transform, as the reference backend defines it, of the head at `first` in head_features.
FN vec4 transformed(uint first, uint quad, uint padded_size) {
  const uint run = padded_size & (0 - padded_size);
  vec4 v = vec4(0.0f);
  for (uint j = 0; j < run / 4; ++j) {
    const uint at = first + 4 * quad - 4 * quad % run + 4 * j;
    v += vec4(head_features[at], head_features[at + 1], head_features[at + 2], head_features[at + 3]) *
         (bitCount(quad & j) % 2 == 0 ? 1.0f : -1.0f);
  }
  v = vec4(v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w);
  return vec4(v.x + v.z, v.y + v.w, v.x - v.z, v.y - v.w) * (1.0f / sqrt(float(run)));
}
