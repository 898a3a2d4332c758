// Decodes rows of a table of encoding A. A workgroup takes a token, and a thread a group.
KERNEL(embed, Lookup, 128)
#include "weights.inl"

FN void main() {
  await_input();
  const uint columns = p.table.columns;
  const uint entry = WORDS(p.entries)[WORKGROUP.x];
  for (uint group = THREAD; group < groups_in(p.table); group += THREADS) {
    UNROLL for (uint o = 0; o < 4; ++o) {
      const Octet v =
          is_float(A) ? load_floats(p.table, entry, group, o) : decoded(load_group(p.table, entry, group), o);
      UNROLL for (uint i = 0; i < 8; ++i) {
        const uint column = group * kGroup + 8 * o + i;
        if (column >= columns) break;
        const uint at = WORKGROUP.x * columns + column;
        FLOATS(p.outputs)[at] = element(v, i) * p.scale + (p.residual == 0 ? 0.0f : FLOATS(p.residual)[at]);
      }
    }
  }
}

END_KERNEL
