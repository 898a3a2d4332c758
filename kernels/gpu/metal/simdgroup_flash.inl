// Attention for many tokens on SIMD-group matrices, from a cache of halves with heads of size B. A SIMD-group takes
// eight rows through a page at a time, and four lanes a row's softmax. A page has each block of eight positions and
// eight features in one piece, so blocks are loaded straight from it.
CONSTANT uint kMostBlocks = 32, kPageBlocks = kPagePositions / 8;
/// A SIMD-group's shared memory has a page's floats for each row, and then a block with their fading on its diagonal.
CONSTANT uint kRowPieces = kPagePositions / 4, kTeamPieces = 8 * kRowPieces + 16;

KERNEL(SimdgroupFlash, Attend)
#include "kernels/gpu/spans.inl"

/// The softmax so far.
struct Row {
  uint number;
  uint position;
  float peak;
  float total;  ///< of this lane's positions
};

FN threadgroup uvec4* team_pieces() { return shared + THREAD / LANES * kTeamPieces; }
FN threadgroup float* team_floats() { return reinterpret_cast<threadgroup float*>(team_pieces()); }
FN threadgroup uvec4* row_pieces() { return team_pieces() + THREAD % LANES / 4 * kRowPieces; }

/// Octet i of each row's halves.
FN simdgroup_half8x8 team_block(uint i) {
  simdgroup_half8x8 block;
  simdgroup_load(block, reinterpret_cast<threadgroup half*>(team_pieces() + i), 8 * kRowPieces);
  return block;
}

FN simdgroup_half8x8 cached_block(Address head, uint octet, uint first, bool is_transposed) {
  simdgroup_half8x8 block;
  simdgroup_load(block, reinterpret_cast<device half*>(head) + (octet * kPagePositions + first) * 8, 8, ulong2(0, 0),
                 is_transposed);
  return block;
}

FN uvec4 query_halves(Span span, Row row, uint octet) {
  const Octet v = octet_of(p.queries, head_of(span, row.number), B, 8 * octet);
  return uvec4(finite_halves(v.low.x, v.low.y), finite_halves(v.low.z, v.low.w), finite_halves(v.high.x, v.high.y),
               finite_halves(v.high.z, v.high.w));
}

/// Replaces a row's products by its weights, in halves, and sets the factor by which its earlier sums fade.
FN Row weighed(Row row, uint first) {
  const uint own = THREAD % 4 * 4;  // the first of this lane's quads
  const bool sees_all = sees(row.position, first) && sees(row.position, first + kPagePositions - 1);
  vec4 scores[4];
  float peak = row.peak;
  UNROLL for (uint i = 0; i < 4; ++i) {
    scores[i] = uintBitsToFloat(row_pieces()[own + i]);
    UNROLL for (uint j = 0; j < 4; ++j) {
      scores[i][j] = sees_all || sees(row.position, first + 4 * (own + i) + j) ? score_of(scores[i][j]) : kUnseen;
      peak = max(peak, scores[i][j]);
    }
  }
  peak = max(peak, simd_shuffle_xor(peak, 1));
  peak = max(peak, simd_shuffle_xor(peak, 2));
  const float fading = fast::exp(row.peak - peak);
  row.peak = peak;
  row.total *= fading;
  team_barrier();
  UNROLL for (uint i = 0; i < 4; i += 2) {
    const Octet weights = {fast::exp(scores[i] - peak), fast::exp(scores[i + 1] - peak)};
    row.total += sum_of(weights.low + weights.high);
    row_pieces()[(own + i) / 2] = to_halves(weights);
  }
  UNROLL for (uint i = 0; i < 2; ++i) {
    const uint place = THREAD % LANES * 2 + i;
    team_floats()[8 * kPagePositions + place] = place % 9 == 0 ? fading : 0.0f;
  }
  return row;
}

FN void run() {
  const Span span = own_span();
  const uint first_row = place_in_span() * kFlashRows + THREAD / LANES * 8;
  if (first_row >= span.rows) return;
  const uvec2 range = seen_positions(span, first_row, 8, true);
  Row row = {first_row + THREAD % LANES / 4, position_of(span, first_row + THREAD % LANES / 4), kLowest, 0.0f};
  simdgroup_half8x8 queries[kMostBlocks];
  simdgroup_float8x8 sums[kMostBlocks];
  UNROLL for (uint k = 0; k < kMostBlocks; ++k) {
    if (8 * k >= B) break;
    if (k % 4 == 0) {
      team_barrier();
      row_pieces()[THREAD % 4] = query_halves(span, row, k + THREAD % 4);
      team_barrier();
    }
    queries[k] = team_block(k % 4);
    sums[k] = make_filled_simdgroup_matrix<float, 8>(0.0f);
  }

  // Positions that no row sees have a weight of zero, and the cache holds finite numbers there.
  for (uint first = range.x; first < range.y; first += kPagePositions) {
    const Address keys = cached_head(p.heads, kHalfCache, span.table, first, WORKGROUP.y);
    const Address values = keys + p.heads.first_value_head * cached_head_bytes(kHalfCache, B);
    team_barrier();
    for (uint n = 0; n < kPageBlocks; ++n) {
      simdgroup_float8x8 products = make_filled_simdgroup_matrix<float, 8>(0.0f);
      UNROLL for (uint k = 0; k < kMostBlocks; ++k) {
        if (8 * k < B)
          simdgroup_multiply_accumulate(products, queries[k], cached_block(keys, k, 8 * n, true), products);
      }
      simdgroup_store(products, team_floats() + 8 * n, kPagePositions);
    }
    team_barrier();
    row = weighed(row, first);
    team_barrier();
    simdgroup_float8x8 fading;
    simdgroup_load(fading, team_floats() + 8 * kPagePositions, 8);
    UNROLL for (uint k = 0; k < kMostBlocks; ++k) {
      if (8 * k < B) simdgroup_multiply(sums[k], fading, sums[k]);
    }
    for (uint n = 0; n < kPageBlocks; ++n) {
      const simdgroup_half8x8 weights = team_block(n);
      UNROLL for (uint k = 0; k < kMostBlocks; ++k) {
        if (8 * k < B) simdgroup_multiply_accumulate(sums[k], weights, cached_block(values, k, 8 * n, false), sums[k]);
      }
    }
  }

  row.total += simd_shuffle_xor(row.total, 1);
  row.total += simd_shuffle_xor(row.total, 2);
  const float factor = inverse_total(span, row.number, row.peak, row.total);
  UNROLL for (uint k = 0; k < kMostBlocks; k += 2) {
    if (8 * k >= B) break;
    team_barrier();
    UNROLL for (uint i = 0; i < 2; ++i) simdgroup_store(sums[k + i], team_floats() + 8 * i, kPagePositions);
    team_barrier();
    if (row.number < span.rows) {
      put_quad(p.outputs, head_of(span, row.number), B, 8 * k + THREAD % 4 * 4,
               uintBitsToFloat(row_pieces()[THREAD % 4]) * factor);
    }
  }
}

END_KERNEL(SimdgroupFlash, Attend, kFlashRows / 8 * kTeamPieces)
