// Picks columns of two values. A thread takes a number.
KERNEL(pick, Pick, 256)

FN void main() {
  await_input();
  const uint place = WORKGROUP.x * THREADS + THREAD;
  if (place >= p.count) return;
  const uint column = uint(FLOATS(p.columns)[place]);
  FLOATS(p.outputs)
  [WORKGROUP.y * p.count + place] = column < p.left_columns
                                        ? FLOATS(p.left)[WORKGROUP.y * p.left_columns + column]
                                        : FLOATS(p.right)[WORKGROUP.y * p.right_columns + column - p.left_columns];
}

END_KERNEL
