// Joins the splits of an attention over a cache of kind A. A workgroup takes one head of one token, and a thread four
// features of some of the splits.
SHARED vec4 slice_sums[kLargestHead / 4];
SHARED vec2 slice_terms[kLargestHead / 4];

KERNEL(merge, Attend, kLargestHead / 4)

struct Partial {
  vec4 sum;
  vec2 terms;  ///< the largest score, and the sum of weights
};

FN Partial joined(Partial a, vec4 sum, vec2 terms) {
  const float peak = max(a.terms.x, terms.x);
  const float first = exp(a.terms.x - peak);
  const float second = exp(terms.x - peak);
  a.sum = a.sum * first + sum * second;
  a.terms = vec2(peak, a.terms.y * first + terms.y * second);
  return a;
}

FN void main() {
  await_input();
  const uint head = WORKGROUP.y * p.heads.query_heads + WORKGROUP.x;
  const uint quads = p.heads.padded_size / 4;
  const uint slices = min(THREADS / quads, p.splits);
  Partial own = {vec4(0.0f), vec2(kLowest, 0.0f)};
  for (uint first = THREAD / quads; THREAD < slices * quads && first < p.splits; first += 4 * slices) {
    vec4 sums[4];
    vec4 terms[4];
    UNROLL for (uint i = 0; i < 4; ++i) {
      const uint at = (head * p.splits + min(first + i * slices, p.splits - 1)) * (quads + kPartialExtras / 4);
      sums[i] = uintBitsToFloat(QUADS(p.partials)[at + THREAD % quads]);
      terms[i] = uintBitsToFloat(QUADS(p.partials)[at + quads]);
    }
    UNROLL for (uint i = 0; i < 4; ++i) {
      if (first + i * slices < p.splits) own = joined(own, sums[i], vec2(terms[i].x, terms[i].y));
    }
  }
  slice_sums[THREAD] = own.sum;
  slice_terms[THREAD] = own.terms;
  barrier();
  if (THREAD < quads) {
    for (uint at = THREAD + quads; at < slices * quads; at += quads) own = joined(own, slice_sums[at], slice_terms[at]);
    if (p.sinks != 0) own = joined(own, vec4(0.0f), vec2(sink_of(p, head), 1.0f));
    own.sum = own.sum * (1.0f / own.terms.y);
    UNROLL for (uint i = 0; i < 4; ++i) {
      if (A == kByteCache) head_features[4 * THREAD + i] = own.sum[i];
    }
  }
  if (A == kByteCache) barrier();
  if (THREAD >= quads) return;
  put_quad(p.outputs, head, p.heads.size, 4 * THREAD, A == kByteCache ? transformed(0, THREAD, 4 * quads) : own.sum);
}

END_KERNEL
