// Products for many tokens on SIMD-group matrices, in halves. A is the encoding. A workgroup takes a large tile's lines
// and kSimdgroupTokens, and each of its eight SIMD-groups kSide of both.
CONSTANT uint kSide = 32, kBlocks = kSide / 8;
/// A stage has four octets of each line and token, in blocks of eight lines or tokens that lie as they are loaded.
CONSTANT uint kWeightPieces = 4 * kLargeTile, kStagePieces = kWeightPieces + 4 * kSimdgroupTokens;

KERNEL(SimdgroupProduct, Product)
#include "kernels/gpu/large_tiles.inl"
#include "kernels/gpu/widening.inl"

FN uint first_line() { return THREAD / LANES % (kLargeTile / kSide) * kSide; }
FN uint first_token() { return THREAD / LANES / (kLargeTile / kSide) * kSide; }

FN simdgroup_half8x8 block_at(uint piece, bool is_transposed) {
  simdgroup_half8x8 block;
  simdgroup_load(block, reinterpret_cast<threadgroup half*>(shared + piece), 8, ulong2(0, 0), is_transposed);
  return block;
}

/// From the sums of eight tokens, which this SIMD-group has stored at `results`.
FN void write_results(Tile tile, uint first, threadgroup uvec4* results) {
  const uint quads = p.is_gated != 0 ? 2 : 1;  // of a thread
  for (uint i = THREAD % LANES * quads; i < 8 * kSide / 4; i += LANES * quads) {
    const uint t = first + 4 * i / kSide;
    const uint line = first_line() + 4 * i % kSide;
    if (t >= tile.tokens) break;
    write_lines(tile, t, line, uintBitsToFloat(results[i]), uintBitsToFloat(results[i + quads - 1]),
                residual_at(tile, t, line));
  }
}

FN void run() {
  const Tile tile = own_tile(kSimdgroupTokens);
  if (tile.tokens == 0) return;
  // A thread brings one of two groups of a line, and in each of two stages an octet of a token.
  const uint line = THREAD % kLargeTile;
  const uint which = THREAD / kLargeTile;
  const uint octet = THREAD / kSimdgroupTokens;
  const Weights weights = weights_at(tile, line);
  const uint row = stacked_row_at(tile, line);
  const uint inputs = (tile.first_token + min(THREAD % kSimdgroupTokens, tile.tokens - 1)) * all_runs() * 16;

  simdgroup_float8x8 sums[kBlocks][kBlocks];
  UNROLL for (uint i = 0; i < kBlocks * kBlocks; ++i) sums[i / kBlocks][i % kBlocks] =
      make_filled_simdgroup_matrix<float, 8>(0.0f);
  for (uint start = 0; start < groups_in(weights); start += 2) {
    const Narrow narrow = load_narrow(weights, row, start + which);
    const uvec4 terms = half_terms(narrow);
    UNROLL for (uint stage = 0; stage < 2; ++stage) {
      const uvec4 piece = QUADS(p.inputs)[inputs + 4 * (start + octet / 2) + 2 * stage + octet % 2];
      barrier();
      UNROLL for (uint i = 0; i < 2; ++i) shared[(2 * which + i) * kLargeTile + line] =
          widened(narrow, terms, 2 * stage + i);
      shared[kWeightPieces + THREAD] = piece;
      barrier();
      UNROLL for (uint k = 0; k < 4; ++k) {
        if (first_token() >= tile.tokens) break;
        simdgroup_half8x8 lines[kBlocks];
        UNROLL for (uint n = 0; n < kBlocks; ++n) lines[n] = block_at(k * kLargeTile + first_line() + 8 * n, true);
        UNROLL for (uint m = 0; m < kBlocks; ++m) {
          const simdgroup_half8x8 tokens =
              block_at(kWeightPieces + k * kSimdgroupTokens + first_token() + 8 * m, false);
          UNROLL for (uint n = 0; n < kBlocks; ++n)
              simdgroup_multiply_accumulate(sums[m][n], tokens, lines[n], sums[m][n]);
        }
      }
    }
  }

  barrier();
  threadgroup uvec4* const results = shared + THREAD / LANES * (8 * kSide / 4);
  UNROLL for (uint m = 0; m < kBlocks; ++m) {
    UNROLL for (uint n = 0; n < kBlocks; ++n)
        simdgroup_store(sums[m][n], reinterpret_cast<threadgroup float*>(results) + 8 * n, kSide);
    team_barrier();
    write_results(tile, first_token() + 8 * m, results);
    team_barrier();
  }
}

END_KERNEL(SimdgroupProduct, Product, kStagePieces)
