// Lists the groups with the largest ranks. A workgroup takes a token, and a thread an equal run of the groups.
SHARED uvec2 run_counts[kIndexThreads];  // of the ranks above the least that is chosen, and of those equal to it

KERNEL(index_top, Index, kIndexThreads)

FN uint rank_at(uint number) { return WORDS(p.ranks)[WORKGROUP.x * p.most_groups + number]; }

/// The least rank that is chosen, found two bits at a time.
FN uint least_chosen(uint whole) {
  uint least = 0;
  for (uint shift = 32; shift > 0;) {
    shift -= 2;
    vec4 reached = vec4(0.0f);
    for (uint number = THREAD; number < whole; number += THREADS) {
      UNROLL for (uint digit = 1; digit < 4; ++digit) reached[digit] +=
          rank_at(number) >= (least | digit << shift) ? 1.0f : 0.0f;
    }
    reached = reduce(reached, true, THREADS);
    const float count = float(p.count);
    least |= (reached.w >= count ? 3u : reached.z >= count ? 2u : reached.y >= count ? 1u : 0u) << shift;
  }
  return least;
}

FN void main() {
  await_input();
  const uint token = p.first_token + WORKGROUP.x;
  const uint whole = (WORDS(p.positions)[token] + 1) / p.keys.group;
  if (whole <= p.count) {
    for (uint i = THREAD; i < p.count; i += THREADS)
      FLOATS(p.outputs)[token * p.count + i] = i < whole ? float(i) : 0.0f;
    return;
  }
  const uint least = least_chosen(whole);
  const uint first = THREAD * divide_up(whole, THREADS);
  const uint end = min(whole, first + divide_up(whole, THREADS));
  uint above = 0;
  uint equal = 0;
  for (uint number = first; number < end; ++number) {
    above += rank_at(number) > least ? 1 : 0;
    equal += rank_at(number) == least ? 1 : 0;
  }
  run_counts[THREAD] = uvec2(above, equal);
  barrier();
  uint ties = p.count;  // that are chosen
  above = 0;            // from here on, in the runs before this one
  equal = 0;
  for (uint run = 0; run < THREADS; ++run) {
    ties -= run_counts[run].x;
    above += run < THREAD ? run_counts[run].x : 0;
    equal += run < THREAD ? run_counts[run].y : 0;
  }
  for (uint number = first; number < end; ++number) {
    const uint rank = rank_at(number);
    if (rank > least || (rank == least && equal < ties))
      FLOATS(p.outputs)[token * p.count + above + min(equal, ties)] = float(number);
    above += rank > least ? 1 : 0;
    equal += rank == least ? 1 : 0;
  }
}

END_KERNEL
