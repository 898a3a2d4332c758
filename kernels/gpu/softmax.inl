// Small softmaxes, and Sinkhorn's iteration. A workgroup takes a token, and a thread a number.
KERNEL(softmax, Balance, kLargestBalance)

/// Of the line that begins at `first`, after every thread has given its number.
FN float line_sum(float own, uint first, uint stride) {
  barrier();
  head_features[THREAD] = own;
  barrier();
  float sum = 0.0f;
  for (uint i = 0; i < p.size; ++i) sum += head_features[first + i * stride];
  return sum;
}

FN void main() {
  await_input();
  const uint place = min(THREAD, p.columns - 1);
  const uint row_start = place - place % p.size;
  const uint first = WORKGROUP.x * p.columns;
  float peak = kLowest;
  for (uint i = 0; i < p.size; ++i) peak = max(peak, FLOATS(p.inputs)[first + row_start + i]);
  float own = exp(FLOATS(p.inputs)[first + place] - peak);
  own = own / line_sum(own, row_start, 1) + p.epsilon;
  for (uint turn = 0; turn < p.rounds; ++turn) {
    if (turn > 0) own = own / (line_sum(own, row_start, 1) + p.epsilon);
    own = own / (line_sum(own, place % p.size, p.size) + p.epsilon);
  }
  if (THREAD < p.columns) FLOATS(p.outputs)[first + THREAD] = own;
}

END_KERNEL
