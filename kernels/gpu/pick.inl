// Picks columns of two values. A thread takes a number.
KERNEL(pick, Pick, 256)

FN void main() {
  await_input();
  const uint place = WORKGROUP.x * THREADS + THREAD;
  if (place >= p.count) return;
  const uint column = uint(FLOATS(p.columns)[place]);
  const float value = column < p.left_columns
                          ? FLOATS(p.left)[WORKGROUP.y * p.left_columns + column]
                          : FLOATS(p.right)[WORKGROUP.y * p.right_columns + column - p.left_columns];
  FLOATS(p.outputs)[WORKGROUP.y * p.count + place] = p.factors == 0 ? value : value * FLOATS(p.factors)[place];
}

END_KERNEL
