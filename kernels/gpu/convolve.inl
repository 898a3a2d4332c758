// A short convolution. A thread takes one feature through the tokens of a sequence. The state holds the latest inputs,
// the newest first.
KERNEL(convolve, Convolve, 128)

FN void main() {
  await_input();
  const uint column = WORKGROUP.x * THREADS + THREAD;
  if (column >= p.columns) return;
  const uvec2 segment = PAIRS(p.recurrence.segments)[WORKGROUP.y];
  const Address start = ADDRESSES(p.recurrence.starts)[WORKGROUP.y];
  const uint own = p.recurrence.offset / 4 + column;
  float taps[kMostTaps];
  float latest[kMostTaps];
  UNROLL for (uint age = 0; age < kMostTaps; ++age) {
    taps[age] = age < p.tap_count ? FLOATS(p.taps)[(p.tap_count - 1 - age) * p.columns + column] : 0.0f;
    latest[age] = age + 1 < p.tap_count && start != 0 ? FLOATS(start)[own + age * p.columns] : 0.0f;
  }
  for (uint token = segment.x; token < segment.x + segment.y; ++token) {
    UNROLL for (uint age = kMostTaps - 1; age > 0; --age) latest[age] = latest[age - 1];
    latest[0] = FLOATS(p.inputs)[token * p.columns + column];
    const Address save = ADDRESSES(p.recurrence.saves)[token];
    float sum = p.bias == 0 ? 0.0f : FLOATS(p.bias)[column];
    const uint own_taps = (token * p.heads + column / (p.columns / p.heads)) * p.tap_count;
    UNROLL for (uint age = 0; age < kMostTaps; ++age) {
      sum += (taps[age] + (p.own_taps != 0 && age < p.tap_count ? FLOATS(p.own_taps)[own_taps + age] : 0.0f)) *
             latest[age];
      if (age + 1 < p.tap_count && save != 0) FLOATS(save)[own + age * p.columns] = latest[age];
    }
    FLOATS(p.outputs)[token * p.columns + column] = activated(p.activation, sum);
  }
}

END_KERNEL
