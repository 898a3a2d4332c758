// Pools groups of positions. A thread takes one feature of the output through the tokens of a sequence.
KERNEL(pool, Pooling, 128)

/// A softmax over a group's tokens so far.
struct Running {
  float peak;
  float total;  ///< of the weights
  float sum;
};

FN Running stored(Address state, uint column) {
  Running running = {0.0f, 0.0f, 0.0f};
  if (state == 0) return running;
  const uint at = p.recurrence.offset / 4 + 3 * column;
  running.peak = FLOATS(state)[at];
  running.total = FLOATS(state)[at + 1];
  running.sum = FLOATS(state)[at + 2];
  return running;
}

FN Running advanced(Running running, uint token, uint place, uint column) {
  const uint at = token * p.input_columns + column;
  const float gate = p.gates == 0 ? 0.0f : FLOATS(p.gates)[at] + FLOATS(p.bias)[place * p.input_columns + column];
  const float before = running.total == 0.0f ? gate : running.peak;
  running.peak = max(before, gate);
  const float fading = exp(before - running.peak);
  const float weight = exp(gate - running.peak);
  running.total = running.total * fading + weight;
  running.sum = running.sum * fading + weight * FLOATS(p.inputs)[at];
  const Address save = ADDRESSES(p.recurrence.saves)[token];
  if (save == 0) return running;
  const uint own = p.recurrence.offset / 4 + 3 * column;
  FLOATS(save)[own] = running.peak;
  FLOATS(save)[own + 1] = running.total;
  FLOATS(save)[own + 2] = running.sum;
  return running;
}

FN void main() {
  await_input();
  const uint column = WORKGROUP.x * THREADS + THREAD;
  if (column >= p.columns) return;
  const uint carried = p.input_columns - p.columns;
  const uvec2 segment = PAIRS(p.recurrence.segments)[WORKGROUP.y];
  const Address start = ADDRESSES(p.recurrence.starts)[WORKGROUP.y];
  Running own = stored(start, carried + column);
  Running next = stored(carried == 0 ? Address(0) : start, column);  // what the next group starts from
  for (uint token = segment.x; token < segment.x + segment.y; ++token) {
    const uint place = WORDS(p.positions)[token] % p.group;
    if (place == 0) {
      own = next;
      next = stored(Address(0), 0);
    }
    if (carried != 0) next = advanced(next, token, place, column);
    own = advanced(own, token, place, carried + column);
    FLOATS(p.outputs)[token * p.columns + column] = place + 1 == p.group ? own.sum / own.total : 0.0f;
  }
}

END_KERNEL
