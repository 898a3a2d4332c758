// Rounding a row of inputs for `stream`, by a workgroup of kStreamThreads. The kernel defines put_rounded().

/// Multiplies it by the gain, if there is one. Gives the norm's factor, which is left for the results.
FN float round_row(uint row, uint columns) {
  float squares = 0.0f;
  for (uint octet = THREAD; octet < divide_up(columns, 8 * LANES) * LANES; octet += THREADS) {
    Octet v = octet_of(p.inputs, row, columns, 8 * octet);
    if (p.gain != 0) {
      const Octet gain = octet_of(p.gain, 0, columns, 8 * octet);
      squares = plus_dot(v, v, squares);
      v.low = v.low * gain.low;
      v.high = v.high * gain.high;
    }
    const RoundedInputs rounded = round_inputs(v);
    if (octet % 2 == 0) put_rounded(octet / 2 % 2, octet / 4, rounded.codes);
    if (octet % 4 == 0) put_rounded(2, octet / 4, floatBitsToUint(rounded.terms));
  }
  if (p.gain != 0) return 1.0f / sqrt(workgroup_sum(squares, THREADS) / float(columns) + p.epsilon);
  barrier();
  return 1.0f;
}
