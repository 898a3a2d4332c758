// Gives rows the form kScaledByteRow, with the bits that `stream` gets for a single token. A workgroup takes a row.
KERNEL(round_rows, Preparation, kStreamThreads)

FN void put_rounded(uint plane, uint group, uvec4 piece) {
  const uint groups = divide_up(p.columns, kGroup);
  if (group < groups) QUADS(p.outputs)[(WORKGROUP.y * 3 + plane) * groups + group] = piece;
}

#include "rounded_row.inl"

FN void main() {
  await_input();
  const float factor = round_row(WORKGROUP.y, p.columns);
  if (THREAD == 0) FLOATS(p.token_scales)[WORKGROUP.y] = factor;
}

END_KERNEL
