// Activates, multiplies and adds. A thread takes a number.
KERNEL(combine, Combine, 256)

FN float softcap(float x, float limit) { return limit * squashed(x / limit); }

FN float combined(float x, uint at) {
  if (p.activation <= kClamped) return gated(p.activation, x, p.factors, at);
  if (p.activation == kBounded) return x > p.limit ? p.limit : x < -p.factor_limit ? -p.factor_limit : x;
  float factor = p.factors == 0 ? 1.0f : FLOATS(p.factors)[at];
  const float positive = x < 0.0f ? 0.0f : x;  // a NaN stays
  if (p.activation == kSquaredRelu) return positive * positive * factor;
  if (p.activation == kPositiveGelu) return activated(kGelu, positive) * factor;
  if (p.activation == kRootSigmoid) return sigmoid(x == 0.0f ? x : x / abs(x) * sqrt(max(abs(x), 1e-6f))) * factor;
  if (p.factors != 0) {
    factor = p.activation == kSoftcapped ? softcap(factor, p.factor_limit)
                                         : max(-p.factor_limit, min(factor, p.factor_limit));
  }
  return (p.activation == kSoftcapped ? softcap(x, p.limit) * sigmoid(x)
                                      : activated(kSilu, x > p.limit ? p.limit : x)) *
         factor;
}

FN void main() {
  await_input();
  const uint column = WORKGROUP.x * THREADS + THREAD;
  if (column >= p.columns) return;
  const uint at = WORKGROUP.y * p.columns + column;
  const float x = FLOATS(p.inputs)[at / (p.columns / p.input_columns)];
  FLOATS(p.outputs)
  [at] = combined(x, at) * p.scale + (p.residual == 0 ? 0.0f : FLOATS(p.residual)[at]);
}

END_KERNEL
