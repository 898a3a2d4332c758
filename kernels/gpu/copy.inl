// Copies or clears memory. It is also how data reaches the device and comes back.
KERNEL(copy, Copy, 256)

FN void main() {
  await_input();
  const uint stride = WORKGROUPS.x * THREADS;
  for (uint first = WORKGROUP.x * THREADS + THREAD; first < p.pieces; first += 4 * stride) {
    uvec4 pieces[4];
    UNROLL for (uint i = 0; i < 4; ++i) {
      pieces[i] = p.from != 0 && first + i * stride < p.pieces ? QUADS(p.from)[first + i * stride] : uvec4(0u);
    }
    UNROLL for (uint i = 0; i < 4; ++i) {
      if (first + i * stride < p.pieces) QUADS(p.to)[first + i * stride] = pieces[i];
    }
  }
}

END_KERNEL
