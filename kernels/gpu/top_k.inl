// The slices of each row that hold its largest logits, in the two passes A. A workgroup takes one slice of one row.
KERNEL(top_k, TopK, kSlice)

FN void main() {
  await_input();
  const uint slice = WORKGROUP.x;
  const uint first_peak = WORKGROUP.y * WORKGROUPS.x;
  const uint column = slice * kSlice + THREAD;
  const float logit = FLOATS(p.logits)[WORKGROUP.y * p.width + min(column, p.columns - 1)];
  if (A == kFindPeaks) {
    // A logit that is not finite must be seen, so it counts as the largest float.
    const bool is_finite = (floatBitsToUint(logit) & kMagnitude) < 0x7f800000u;
    const float peak = workgroup_largest(is_finite ? logit : uintBitsToFloat(0x7f7fffffu), THREADS);
    if (THREAD == 0) FLOATS(p.peaks)[first_peak + slice] = peak;
    return;
  }
  const float own = FLOATS(p.peaks)[first_peak + slice];
  float ahead = 0.0f;
  for (uint other = THREAD; other < WORKGROUPS.x; other += THREADS) {
    const float peak = FLOATS(p.peaks)[first_peak + other];
    if (peak > own || (peak == own && other < slice)) ahead += 1.0f;
  }
  const uint rank = uint(workgroup_sum(ahead, THREADS));
  if (rank >= p.count) return;
  if (THREAD == 0) WORDS(p.numbers)[WORKGROUP.y * p.count + rank] = slice;
  FLOATS(p.picked)[(WORKGROUP.y * p.count + rank) * kSlice + THREAD] = logit;
}

END_KERNEL
