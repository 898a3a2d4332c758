// Activates, multiplies and adds. A thread takes a number.
KERNEL(combine, Combine, 256)

FN void main() {
  await_input();
  const uint column = WORKGROUP.x * THREADS + THREAD;
  if (column >= p.columns) return;
  const uint at = WORKGROUP.y * p.columns + column;
  const float x = FLOATS(p.inputs)[p.input_columns == 1 ? WORKGROUP.y : at];
  FLOATS(p.outputs)
  [at] = gated(p.activation, x, p.factors, at) * p.scale + (p.residual == 0 ? 0.0f : FLOATS(p.residual)[at]);
}

END_KERNEL
