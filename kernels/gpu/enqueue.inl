// Makes a Queue, in one workgroup. The order within an expert is left to chance, for it changes no result.
SHARED uint expert_counts[kMostExperts];
SHARED uint next_places[kMostExperts];

KERNEL(enqueue, Enqueue, kStreamThreads)

FN uint expert_of(uint slot) { return routed(p.routes, p.slots, slot / p.slots, slot % p.slots); }

FN void main() {
  await_input();
  for (uint expert = THREAD; expert < p.experts; expert += THREADS) expert_counts[expert] = 0;
  barrier();
  for (uint slot = THREAD; slot < p.tokens * p.slots; slot += THREADS) atomicAdd(expert_counts[expert_of(slot)], 1u);
  barrier();
  for (uint expert = THREAD; expert < p.experts; expert += THREADS) {
    uint tile = 0;
    for (uint other = 0; other < expert; ++other) tile += divide_up(expert_counts[other], p.tile);
    next_places[expert] = tile * p.tile;
    for (uint done = 0; done < expert_counts[expert]; done += p.tile)
      PAIRS(p.queue.tiles)[tile++] = uvec2(expert, min(expert_counts[expert] - done, p.tile));
    while (expert + 1 == p.experts && tile < p.tiles) PAIRS(p.queue.tiles)[tile++] = uvec2(0u);
  }
  barrier();
  for (uint slot = THREAD; slot < p.tokens * p.slots; slot += THREADS) {
    const uint place = atomicAdd(next_places[expert_of(slot)], 1u);
    WORDS(p.queue.places)[slot] = place;
    WORDS(p.queue.slots)[place] = slot;
  }
}

END_KERNEL
