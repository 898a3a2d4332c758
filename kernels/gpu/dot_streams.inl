// Dot products with the streams of hyper-connections. A workgroup takes one.
KERNEL(dot_streams, Dots, 256)

FN void main() {
  await_input();
  const uint token = WORKGROUP.y;
  const uint size = p.streams.size;
  const uint count = p.streams.count;
  const uint first = (p.are_constant != 0 ? WORKGROUP.x / count : token * count + WORKGROUP.x) * size;
  float sum = 0.0f;
  for (uint i = THREAD; i < size; i += THREADS)
    sum += stream_feature(p.streams, token, WORKGROUP.x % count, i) * FLOATS(p.queries)[first + i];
  sum = workgroup_sum(sum, THREADS);
  if (THREAD == 0) FLOATS(p.outputs)[token * WORKGROUPS.x + WORKGROUP.x] = sum * p.scale;
}

END_KERNEL
