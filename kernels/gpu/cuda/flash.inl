// Attention for many tokens on tensor cores, from a cache of halves with heads of size B. A workgroup takes kFlashRows
// through a page at a time, and a warp 16 of them.
KERNEL(flash, Attend, kFlashRows / 16 * 32)
#include "kernels/gpu/spans.inl"

static constexpr uint kFeatures = flash_features(B);
static constexpr uint kKeyPieces = B / 8 * kPagePositions;
static constexpr uint kValuePieces = kFeatures / 8 * kPagePositions;

using Pages = Stages<kFlashStages, kKeyPieces + kValuePieces, THREADS>;
using Queries = uvec4[B / 16];
using Scores = vec4[kPagePositions / 8];
using Sums = vec4[kFeatures / 8];

/// The softmax so far of one of a lane's two rows.
struct Row {
  uint number;
  uint position;
  float peak = kLowest;
  float total = 0;  ///< of this lane's positions
};

FN static uint lane_pair() { return THREAD % 4 * 2; }
FN uint own_part() { return own_workgroup() % (B / kFeatures); }

FN void load_query(Span span, Row row, uint r, Queries& queries) {
  const uvec2* const pairs = PAIRS(p.queries) + head_of(span, row.number) * (B / 2) + THREAD % 4;
  UNROLL for (uint i = 0; i < B / 8; ++i) {
    queries[i / 2][i % 2 * 2 + r] = finite_halves(uintBitsToFloat(pairs[4 * i].x), uintBitsToFloat(pairs[4 * i].y));
  }
}

/// Turns row r's products into weights. Gives the factor by which its earlier sums fade.
FN float weigh(Row& row, uint r, uint first, Scores& scores) {
  constexpr uint kCount = kPagePositions / 4;
  const auto score = [&](uint i) -> float& { return scores[i / 2][2 * r + i % 2]; };
  if (p.softcap == 0) {
    UNROLL for (uint i = 0; i < kCount; ++i) score(i) *= p.scale;
  } else {
    UNROLL for (uint i = 0; i < kCount; ++i) score(i) = score_of(score(i));
  }
  if (!sees(row.position, first) || !sees(row.position, first + kPagePositions - 1)) {
    UNROLL for (uint i = 0; i < kCount; ++i) {
      if (!sees(row.position, first + i / 2 * 8 + lane_pair() + i % 2)) score(i) = kUnseen;
    }
  }
  float peak = row.peak;
  UNROLL for (uint i = 0; i < kCount; ++i) peak = max(peak, score(i));
  peak = max(peak, subgroupShuffleXor(peak, 1));
  peak = max(peak, subgroupShuffleXor(peak, 2));
  const float fading = exp(row.peak - peak);
  row.peak = peak;
  row.total *= fading;
  UNROLL for (uint i = 0; i < kCount; ++i) row.total += score(i) = exp(score(i) - peak);
  return fading;
}

FN void finish(Span span, Row row, uint r, const Sums& sums) {
  row.total += subgroupShuffleXor(row.total, 1);
  row.total += subgroupShuffleXor(row.total, 2);
  if (row.number >= span.rows) return;
  const float factor = inverse_total(span, row.number, row.peak, row.total);
  uvec2* const pairs = PAIRS(p.outputs) + head_of(span, row.number) * (B / 2);
  UNROLL for (uint i = 0; i < kFeatures / 8; ++i) {
    pairs[own_part() * (kFeatures / 2) + 4 * i + THREAD % 4] = {floatBitsToUint(sums[i][2 * r] * factor),
                                                                floatBitsToUint(sums[i][2 * r + 1] * factor)};
  }
}

FN void main() {
  const Span span = own_span();
  const uint first_row = place_in_span() / (B / kFeatures) * kFlashRows;
  const uvec2 range = seen_positions(span, first_row, kFlashRows, true);
  const uint turns = divide_up(range.y - range.x, kPagePositions);
  const auto fill = [&](uint turn) {
    const uint position = min(range.x + turn * kPagePositions, range.y - 1);
    const uvec4* const keys = QUADS(cached_head(p.heads, A, span.table, position, WORKGROUP.y));
    Pages::template fill<kKeyPieces>(turn, turns, keys,
                                     keys + p.heads.first_value_head * kKeyPieces + own_part() * kValuePieces);
  };
  Pages::start();
  await_input();
  if (first_row >= span.rows) return;
  fill(0);
  Row rows[2];
  Queries queries;
  UNROLL for (uint r = 0; r < 2; ++r) {
    rows[r].number = first_row + THREAD / 32 * 16 + 8 * r + THREAD % 32 / 4;
    rows[r].position = position_of(span, rows[r].number);
    load_query(span, rows[r], r, queries);
  }

  // Positions that no row sees have a weight of zero, and the cache holds finite numbers there.
  Sums sums = {};
  for (uint turn = 0; turn < turns; ++turn) {
    barrier();
    fill(turn + 1);
    const uvec4* const page = Pages::template await<1>(turn);
    Scores scores = {};
    begin_sums(scores);
    UNROLL for (uint i = 0; i < B / 16; ++i) add_product<Factor::keys>(queries[i], page, i, scores);
    end_sums();
    await_sums<0>(scores);
    const float upper = weigh(rows[0], 0, range.x + turn * kPagePositions, scores);
    const float lower = weigh(rows[1], 1, range.x + turn * kPagePositions, scores);
    UNROLL for (vec4& sum : sums) sum = sum * vec4(upper, upper, lower, lower);
    uvec4 weights[kPagePositions / 16];
    UNROLL for (uint i = 0; i < kPagePositions / 16; ++i) weights[i] = to_halves({scores[2 * i], scores[2 * i + 1]});
    begin_sums(weights, sums);
    UNROLL for (uint i = 0; i < kPagePositions / 16; ++i)
        add_product<Factor::values>(weights[i], page + kKeyPieces, i, sums);
    end_sums();
    await_sums<0>(sums);
  }
  UNROLL for (uint r = 0; r < 2; ++r) finish(span, rows[r], r, sums);
}

END_KERNEL
