// A short convolution. A thread takes one feature through a slice of a sequence's tokens. The state holds the latest
// inputs, the newest first.
KERNEL(convolve, Convolve, kConvolveThreads)

FN void main() {
  await_input();
  const uint width = THREADS / p.slices;
  const bool exists = WORKGROUP.x * width + THREAD % width < p.columns;
  const uint column = min(WORKGROUP.x * width + THREAD % width, p.columns - 1);
  const uvec2 segment = PAIRS(p.recurrence.segments)[WORKGROUP.y];
  const Address start = ADDRESSES(p.recurrence.starts)[WORKGROUP.y];
  const uint own = p.recurrence.offset / 4 + column;
  const uint share = divide_up(segment.y, p.slices);
  const uint skipped = min(THREAD / width * share, segment.y);
  float taps[kMostTaps];
  float latest[kMostTaps];
  UNROLL for (uint age = 0; age < kMostTaps; ++age) {
    taps[age] = age < p.tap_count ? FLOATS(p.taps)[(p.tap_count - 1 - age) * p.columns + column] : 0.0f;
    latest[age] = 0.0f;
    if (age + 1 < p.tap_count && age < skipped) {
      latest[age] = FLOATS(p.inputs)[(segment.x + skipped - 1 - age) * p.columns + column];
    } else if (age + 1 < p.tap_count && start != 0) {
      latest[age] = FLOATS(start)[own + (age - skipped) * p.columns];
    }
  }
  barrier();  // a later slice may save its state over that one
  const uint end = segment.x + min(skipped + share, segment.y);
  for (uint token = segment.x + skipped; exists && token < end; ++token) {
    UNROLL for (uint age = kMostTaps - 1; age > 0; --age) latest[age] = latest[age - 1];
    latest[0] = FLOATS(p.inputs)[token * p.columns + column];
    const Address save = ADDRESSES(p.recurrence.saves)[token];
    float sum = p.bias == 0 ? 0.0f : FLOATS(p.bias)[column];
    const uint own_taps = (token * p.heads + column / (p.columns / p.heads)) * p.tap_count;
    UNROLL for (uint age = 0; age < kMostTaps; ++age) {
      if (age >= p.tap_count) break;
      sum += (taps[age] + (p.own_taps != 0 ? FLOATS(p.own_taps)[own_taps + age] : 0.0f)) * latest[age];
      if (age + 1 < p.tap_count && save != 0) FLOATS(save)[own + age * p.columns] = latest[age];
    }
    FLOATS(p.outputs)[token * p.columns + column] = activated(p.activation, sum);
  }
}

END_KERNEL
