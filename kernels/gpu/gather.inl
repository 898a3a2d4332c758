// Picks rows of plain floats. A workgroup takes a row.
KERNEL(gather, Lookup, 256)

FN void main() {
  await_input();
  const uint columns = p.table.columns;
  const uint entry = WORDS(p.entries)[WORKGROUP.x];
  for (uint i = THREAD; i < columns; i += THREADS) {
    FLOATS(p.outputs)[WORKGROUP.x * columns + i] = FLOATS(p.table.data)[entry * columns + i];
  }
}

END_KERNEL
