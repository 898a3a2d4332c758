// Sums a token's experts. A thread takes a feature.
KERNEL(blend, Blend, 256)

FN void main() {
  await_input();
  const uint column = WORKGROUP.x * THREADS + THREAD;
  if (column >= p.columns) return;
  const uint token = WORKGROUP.y;
  float sum = p.residual == 0 ? 0.0f : FLOATS(p.residual)[token * p.columns + column];
  for (uint slot = 0; slot < p.slots; ++slot) {
    sum += FLOATS(p.results)[(token * p.slots + slot) * p.columns + column] *
           FLOATS(p.routes)[(2 * token + 1) * p.slots + slot];
  }
  FLOATS(p.outputs)[token * p.columns + column] = sum;
}

END_KERNEL
