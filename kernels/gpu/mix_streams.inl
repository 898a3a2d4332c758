// Mixes the streams of hyper-connections. A thread takes a number.
KERNEL(mix_streams, Mix, 256)

FN void main() {
  await_input();
  const uint column = WORKGROUP.x * THREADS + THREAD;
  if (column >= p.columns) return;
  const uint token = WORKGROUP.y;
  const uint size = p.streams.size;
  const uint count = p.streams.count;
  const uint feature = column % size;
  float sum = p.residual == 0 ? 0.0f : FLOATS(p.residual)[token * p.columns + column];
  for (uint j = 0; j < count; ++j) {
    const uint at = column / size * count + j;
    float weight = p.bias == 0 ? 0.0f : FLOATS(p.bias)[at];
    if (p.weights != 0) weight += FLOATS(p.weights)[token * (p.columns / size) * count + at];
    if (p.gates != 0) weight *= sigmoid(FLOATS(p.gates)[(token * count + j) * size + feature]);
    sum += weight * stream_feature(p.streams, token, j, feature);
  }
  FLOATS(p.outputs)[token * p.columns + column] = sum;
}

END_KERNEL
