// Reading the rows of a cache of kind A that sparse attention keeps.

/// Of the group with this number.
FN Address row_at(CachedRows rows, uint table, uint head, uint number) {
  const uint last = number * rows.group + rows.group - 1;
  const uint slot = head * divide_up(kPagePositions, rows.group) + last % kPagePositions / rows.group;
  return ADDRESSES(rows.pages)[table + last / kPagePositions] +
         Address(rows.offset + slot * cached_row_bytes(A, rows.padded_size));
}

FN vec4 row_quad(Address row, uint padded_size, uint quad) {
  if (A == kFloatCache) return uintBitsToFloat(QUADS(row)[quad]);
  if (A == kByteCache) return from_bytes(WORDS(row)[quad]) * FLOATS(row)[padded_size / 4];
  const uvec2 words = PAIRS(row)[quad];
  return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
}

/// Each thread gives a quad of a head, and gets that of the head in the cache's basis, or back out of it.
FN vec4 in_other_basis(vec4 own, uint padded_size) {
  if (A != kByteCache) return own;
  barrier();
  UNROLL for (uint i = 0; i < 4; ++i) head_features[4 * THREAD + i] = own[i];
  barrier();
  return 4 * THREAD < padded_size ? transformed(0, THREAD, padded_size) : vec4(0.0f);
}
