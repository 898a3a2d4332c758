// An indexer's scores, from keys in a cache of kind A. A thread takes one group for one token, four heads at a time.
KERNEL(index_scores, Index, kIndexThreads)
#include "cached_rows.inl"

FN void main() {
  await_input();
  const uint token = p.first_token + WORKGROUP.y;
  const uint number = WORKGROUP.x * THREADS + THREAD;
  const uint whole = (WORDS(p.positions)[token] + 1) / p.keys.group;
  if (whole <= p.count || number >= whole) return;
  const Address row = row_at(p.keys, WORDS(p.tables)[token], 0, number);
  float score = 0.0f;
  for (uint first = 0; first < p.heads; first += 4) {
    vec4 products = vec4(0.0f);
    for (uint column = 0; column < p.size; column += 4) {
      const vec4 key = row_quad(row, p.keys.padded_size, column / 4);
      UNROLL for (uint i = 0; i < 4; ++i) products[i] +=
          sum_of(key * quad_of(p.queries, token * p.heads + min(first + i, p.heads - 1), p.size, column));
    }
    UNROLL for (uint i = 0; i < 4; ++i) {
      if (first + i < p.heads)
        score += max(products[i], 0.0f) * (p.weights == 0 ? 1.0f : FLOATS(p.weights)[token * p.heads + first + i]);
    }
  }
  // An integer in the order of the floats, with one zero.
  const uint bits = score == 0.0f ? 0 : floatBitsToUint(score);
  WORDS(p.ranks)[WORKGROUP.y * p.most_groups + number] = bits >> 31 != 0 ? ~bits : bits | 0x80000000u;
}

END_KERNEL
