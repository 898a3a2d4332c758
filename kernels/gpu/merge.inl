// Joins the splits of an attention over a cache of kind A. A workgroup takes one head of one token.
KERNEL(merge, Attend, 128)

FN void main() {
  await_input();
  const uint head = WORKGROUP.y * p.heads.query_heads + WORKGROUP.x;
  const uint size = p.heads.padded_size;
  const uint pitch = size + kPartialExtras;
  const uint first = head * p.splits * pitch;
  const float sink = p.sinks == 0 ? kLowest : FLOATS(p.sinks)[WORKGROUP.x];
  float peak = sink;
  for (uint split = 0; split < p.splits; ++split) peak = max(peak, FLOATS(p.partials)[first + split * pitch + size]);
  for (uint i = THREAD; i < size; i += THREADS) {
    float sum = 0.0f;
    float total = exp(sink - peak);
    for (uint at = first; at < first + p.splits * pitch; at += pitch) {
      const float weight = exp(FLOATS(p.partials)[at + size] - peak);
      sum += weight * FLOATS(p.partials)[at + i];
      total += weight * FLOATS(p.partials)[at + size + 1];
    }
    head_features[i] = sum / total;
  }
  if (A == kByteCache) barrier();
  for (uint i = THREAD; i < p.heads.size; i += THREADS) {
    FLOATS(p.outputs)[head * p.heads.size + i] = A == kByteCache ? transformed(i, size) : head_features[i];
  }
}

END_KERNEL
