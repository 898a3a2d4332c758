// Sums the splits of a product, and writes its results. A workgroup takes a large tile's lines for kGatheredTokens,
// and a thread four lines.
KERNEL(join, Product, kLargeTile / 4 * kGatheredTokens)
#include "large_tiles.inl"

FN vec4 joined(Tile tile, uint t, uint line) {
  vec4 sum = vec4(0.0f);
  for (uint first = 0; first < p.splits; first += 8) {
    uvec4 parts[8];
    UNROLL for (uint i = 0; i < 8; ++i) {
      parts[i] = first + i < p.splits ? QUADS(p.partials)[partial_at(tile, first + i, t, line)] : uvec4(0u);
    }
    UNROLL for (uint i = 0; i < 8; ++i) sum += uintBitsToFloat(parts[i]);  // NOLINT(modernize-loop-convert)
  }
  return sum;
}

FN void main() {
  await_input();
  const Tile tile = own_tile(kGatheredTokens);
  const uint t = THREAD / (kLargeTile / 4);
  const uint line = 4 * THREAD % kLargeTile;
  const vec4 residual = residual_at(tile, t, line);
  const vec4 sums = joined(tile, min(t, tile.tokens - 1), line);
  const vec4 later = subgroupShuffleXor(sums, 1);
  if (t < tile.tokens && (p.is_gated == 0 || line % 8 == 0)) write_lines(tile, t, line, sums, later, residual);
}

END_KERNEL
