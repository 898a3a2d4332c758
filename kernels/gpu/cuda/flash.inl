// Attention for many tokens on tensor cores, from a cache of halves with heads of size B. A warp takes 16 rows, and
// reads keys and values straight from the cache: a lane's eight features serve as its columns of several tiles.
KERNEL(flash, Attend, kFlashRows / 16 * 32)
#include "kernels/gpu/spans.inl"

/// Positions at a time, in tiles of eight.
static constexpr uint kTiles = 4;

FN static uint lane_row() { return THREAD % 32 / 4; }
FN static uint lane_pair() { return THREAD % 4 * 2; }

using Queries = uvec4[B / 16];
using Scores = vec4[kTiles];
/// A tile holds feature j of each of eight octets.
using Sums = vec4[B / 64][8];

FN void load_queries(Span span, uint first_row, Queries& queries) {
  UNROLL for (uint i = 0; i < B / 16; ++i) {
    const uint feature = i / 2 * 32 + THREAD % 4 * 8 + i % 2 * 4;
    UNROLL for (uint r = 0; r < 2; ++r) {
      vec4 v = quad_of(p.queries, head_of(span, first_row + lane_row() + 8 * r), B, feature);
      UNROLL for (uint j = 0; j < 4; ++j) v[j] = abs(v[j]) > kLargestHalf ? copysignf(kLargestHalf, v[j]) : v[j];
      queries[i][r] = packHalf2x16({v.x, v.y});
      queries[i][r + 2] = packHalf2x16({v.z, v.w});
    }
  }
}

FN static void add_scores(const Queries& queries, const uvec4* keys, Scores& scores) {
  UNROLL for (uint i = 0; i < B / 32; ++i) {
    UNROLL for (uint n = 0; n < kTiles; ++n) {
      const uvec4 key = keys[(4 * i + THREAD % 4) * kPagePositions + 8 * n + lane_row()];
      multiply_tiles(queries[2 * i], {key.x, key.y}, scores[n]);
      multiply_tiles(queries[2 * i + 1], {key.z, key.w}, scores[n]);
    }
  }
}

/// Positions that no row sees have a weight of zero, and the cache holds finite numbers there.
FN static void add_values(const Scores& weights, const uvec4* values, Sums& sums) {
  UNROLL for (uint n = 0; n < kTiles; n += 2) {
    const uvec4 both = to_halves({weights[n], weights[n + 1]});
    UNROLL for (uint m = 0; m < B / 64; ++m) {
      const uvec4* const own = values + (8 * m + lane_row()) * kPagePositions + 8 * n + lane_pair();
      const uvec4 four[4] = {own[0], own[1], own[8], own[9]};
      UNROLL for (uint j = 0; j < 8; ++j) {
        const uint selector = j % 2 == 0 ? 0x5410 : 0x7632;
        multiply_tiles(both,
                       {pick_bytes(four[0][j / 2], four[1][j / 2], selector),
                        pick_bytes(four[2][j / 2], four[3][j / 2], selector)},
                       sums[m][j]);
      }
    }
  }
}

/// The softmax so far of one of a lane's two rows.
struct Row {
  uint position;
  float peak = kLowest;
  float total = 0;  ///< of this lane's positions
};

/// Turns row r's scores into weights. Gives the factor by which its earlier sums fade.
FN float weigh(Row& row, uint r, uint first, Scores& scores) {
  float peak = row.peak;
  UNROLL for (uint i = 0; i < 2 * kTiles; ++i) {
    float& score = scores[i / 2][2 * r + i % 2];
    score = sees(row.position, first + i / 2 * 8 + lane_pair() + i % 2) ? score * p.scale : kLowest;
    peak = max(peak, score);
  }
  peak = max(peak, subgroupShuffleXor(peak, 1));
  peak = max(peak, subgroupShuffleXor(peak, 2));
  const float fading = exp(row.peak - peak);
  row.peak = peak;
  row.total *= fading;
  UNROLL for (uint i = 0; i < 2 * kTiles; ++i) {
    float& score = scores[i / 2][2 * r + i % 2];
    row.total += score = score == kLowest ? 0.0F : exp(score - peak);
  }
  return fading;
}

FN void write_partial(Span span, uint number, Row row, uint r, const Sums& sums) {
  row.total += subgroupShuffleXor(row.total, 1);
  row.total += subgroupShuffleXor(row.total, 2);
  if (number >= span.rows) return;
  uvec4* const partial = QUADS(p.partials) + partial_of(span, number) / 4;
  UNROLL for (uint i = 0; i < B / 16; ++i) {
    vec4 v;
    UNROLL for (uint j = 0; j < 4; ++j) v[j] = sums[i / 4][i % 2 * 4 + j][2 * r + i / 2 % 2];
    partial[i / 4 * 16 + 2 * lane_pair() + i % 4] = floatBitsToUint(v);
  }
  if (lane_pair() == 0) partial[B / 4] = floatBitsToUint(vec4(row.peak, row.total, 0, 0));
}

FN void main() {
  await_input();
  const Span span = own_span();
  const uint first_row = WORKGROUP.x % p.workgroups_per_span * kFlashRows + THREAD / 32 * 16;
  if (first_row >= span.rows) return;
  Queries queries;
  load_queries(span, first_row, queries);
  Row rows[2] = {{position_of(span, first_row + lane_row())}, {position_of(span, first_row + lane_row() + 8)}};
  Sums sums = {};
  const uvec2 range = own_positions(span, first_row, 16);
  for (uint first = range.x; first < range.y; first += 8 * kTiles) {
    const auto cached = [&](uint head) {
      return QUADS(cached_head(p.heads, A, span.table, first, head)) + first % kPagePositions;
    };
    Scores scores = {};
    add_scores(queries, cached(WORKGROUP.y), scores);
    const float upper = weigh(rows[0], 0, first, scores);
    const float lower = weigh(rows[1], 1, first, scores);
    UNROLL for (uint i = 0; i < B / 8; ++i) sums[i / 8][i % 8] = sums[i / 8][i % 8] * vec4(upper, upper, lower, lower);
    add_values(scores, cached(p.heads.key_heads + WORKGROUP.y), sums);
  }
  UNROLL for (uint r = 0; r < 2; ++r) write_partial(span, first_row + lane_row() + 8 * r, rows[r], r, sums);
}

END_KERNEL
