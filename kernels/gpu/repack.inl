// Moves rows of encoding A from their file's layout into planes. A thread takes a group.
KERNEL(repack, Repack, 128)
#include "weights.inl"

FN void store_codes(Raw raw, uint at) {
  uvec4 codes = uvec4(0u);
  uvec4 extra = uvec4(0u);
  UNROLL for (uint w = 0; w < 8; ++w) {
    const uint four = w < 4 ? raw.codes[w % 4] : raw.extra_codes[w % 4];
    if (main_words(A) == 4) codes[w % 4] |= fields(four, 0, 4) << w / 4 * 4;
    if (main_words(A) == 2) codes[w / 4] |= fields(four, 0, 2) << w % 4 * 2;
    if (extra_words() == 1) extra.x |= fields(four, main_words(A), 1) << w;
    if (extra_words() == 2) extra[w / 4] |= fields(four, 4, 2) << w % 4 * 2;
  }
  const Address data = p.to.data;
  if (main_words(A) == 4) QUADS(data)[at] = weight_bits(A) == 8 ? raw.codes : codes;
  if (main_words(A) == 2) PAIRS(data)[at] = uvec2(codes.x, codes.y);
  if (extra_words() == 1) WORDS(data)[p.to.extra_codes + at] = extra.x;
  if (extra_words() == 2) PAIRS(data)[p.to.extra_codes / 2 + at] = uvec2(extra.x, extra.y);
  if (extra_words() == 4) QUADS(data)[p.to.extra_codes / 4 + at] = raw.extra_codes;
}

FN void main() {
  await_input();
  const uint groups = groups_in(p.from);
  const uint number = WORKGROUP.x * THREADS + THREAD;
  const bool exists = number < p.from.rows * groups;
  const uint row = exists ? number / groups : 0;
  const uint group = number % groups;
  if (is_float(A)) {
    const uint pieces = main_words(A) / 4;
    for (uint piece = 0; exists && piece < pieces; ++piece) {
      QUADS(p.to.data)[((p.first_row + row) * pieces + piece) * groups + group] = file_piece(p.from, row, group, piece);
    }
    return;
  }
  const Raw raw = file_group(p.from, row, group);
  const uint neighbour = subgroupShuffleXor(raw.group_bytes, 1);
  if (!exists) return;
  const uint at = p.first_row * groups + number;
  store_codes(raw, at);
  if (has_group_bytes(A) && at % 2 == 0)
    WORDS(p.to.data)[p.to.group_bytes + at / 2] = raw.group_bytes | neighbour << 16;
  const uint per_block = has_long_blocks(A) ? 8 : 1;
  if (has_block_word(A) && at % per_block == 0) WORDS(p.to.data)[p.to.block_words + at / per_block] = raw.block_word;
}

END_KERNEL
