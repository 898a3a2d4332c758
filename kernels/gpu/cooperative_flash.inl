// Attention for many tokens on Vulkan's cooperative matrices, from a cache of halves with heads of size B. A workgroup
// takes kFlashRows through kStep positions at a time, and a subgroup M of them.
layout(local_size_x_id = 9) in;
layout(std140, binding = 0) uniform Given { Attend p; };
#include "spans.inl"

const uint kStep = 32;
const uint kSize = B > kStep ? B : kStep;  // B is zero until there is a pipeline
const uint kThreads = gl_WorkGroupSize.x > kFlashRows ? gl_WorkGroupSize.x : kFlashRows;
/// Threads that share a row's softmax, and the quads of scores that each takes.
const uint kSharers = kThreads / kFlashRows, kOwnQuads = kStep / 4 / kSharers;
const uint kPieces = 2 * kStep * kSize / 8, kOwnPieces = (kPieces + kThreads - 1) / kThreads;
// With an odd number of pieces, neighbouring rows fall into different banks.
const uint kPitch = kSize / 8 + 1, kRowPitch = kStep / 4 + 1;

shared uvec4 staged[2 * kStep * kPitch];           // the queries, and then each step's keys and values
shared uvec4 row_numbers[kFlashRows * kRowPitch];  // in turn: scores, weights with their fading, and results

struct Row {
  uint number;
  uint position;
  float peak;
  float total;  ///< of this thread's positions
};

uint subgroup_start() { return gl_SubgroupID * M * kRowPitch; }
uint row_start() { return THREAD / kSharers * kRowPitch; }
uint own_quad(uint i) { return THREAD % kSharers * kOwnQuads + i; }
uint piece_at(uint i) { return min(i * kThreads + THREAD, kPieces - 1); }

void load_step(Span span, uint first, out uvec4 pieces[kOwnPieces]) {
  const Address keys = cached_head(p.heads, A, span.table, first, WORKGROUP.y);
  UNROLL for (uint i = 0; i < kOwnPieces; ++i) {
    const uint octet = piece_at(i) / kStep;
    const uint head_start = octet / (kSize / 8) * p.heads.first_value_head * (kSize / 8);
    pieces[i] =
        QUADS(keys)[(head_start + octet % (kSize / 8)) * kPagePositions + first % kPagePositions + piece_at(i) % kStep];
  }
}

void stage_step(uvec4 pieces[kOwnPieces]) {
  UNROLL for (uint i = 0; i < kOwnPieces; ++i) {
    const uint octet = piece_at(i) / kStep;
    staged[(octet / (kSize / 8) * kStep + piece_at(i) % kStep) * kPitch + octet % (kSize / 8)] = pieces[i];
  }
}

void stage_queries(Span span, uint first_row) {
  UNROLL for (uint i = 0; i < kOwnPieces; ++i) {
    const uint row = piece_at(i) / (kSize / 8);
    const uint octet = piece_at(i) % (kSize / 8);
    const Octet v = octet_of(p.queries, head_of(span, first_row + row), kSize, 8 * octet);
    staged[row * kPitch + octet] = uvec4(finite_halves(v.low.x, v.low.y), finite_halves(v.low.z, v.low.w),
                                         finite_halves(v.high.x, v.high.y), finite_halves(v.high.z, v.high.w));
  }
}

/// Replaces a row's products by its weights, and after them N times the factor by which its earlier sums fade.
void weigh(inout Row row, uint first) {
  const bool sees_all = sees(row.position, first) && sees(row.position, first + kStep - 1);
  vec4 scores[kOwnQuads];
  float peak = row.peak;
  UNROLL for (uint i = 0; i < kOwnQuads; ++i) {
    scores[i] = uintBitsToFloat(row_numbers[row_start() + own_quad(i)]);
    UNROLL for (uint j = 0; j < 4; ++j) {
      scores[i][j] = sees_all || sees(row.position, first + 4 * own_quad(i) + j) ? score_of(scores[i][j]) : kUnseen;
      peak = max(peak, scores[i][j]);
    }
  }
  UNROLL for (uint mask = 1; mask < kSharers; mask *= 2) peak = max(peak, subgroupShuffleXor(peak, mask));
  const float fading = exp(row.peak - peak);
  row.peak = peak;
  row.total *= fading;
  subgroupBarrier();
  UNROLL for (uint i = 0; i < kOwnQuads; i += 2) {
    const Octet weights = {exp(scores[i] - peak), exp(scores[i + 1] - peak)};
    row.total += sum_of(weights.low + weights.high);
    row_numbers[row_start() + own_quad(i) / 2] = to_halves(weights);
    row_numbers[row_start() + kStep / 8 + own_quad(i) / 2] = uvec4(floatBitsToUint(fading));
  }
}

void main() {
  const Span span = own_span();
  const uint first_row = place_in_span() * kFlashRows;
  if (first_row >= span.rows) return;
  const uvec2 range = seen_positions(span, first_row, kFlashRows, true);
  Row row = {first_row + THREAD / kSharers, position_of(span, first_row + THREAD / kSharers), kLowest, 0.0f};
  uvec4 next[kOwnPieces];
  load_step(span, range.x, next);
  stage_queries(span, first_row);
  barrier();
  Rows queries[kSize / K];
  UNROLL for (uint k = 0; k < kSize / K; ++k)
      coopMatLoad(queries[k], staged, gl_SubgroupID * M * kPitch + k * K / 8, kPitch, kByRow);
  Sums sums[kSize / N];
  UNROLL for (uint n = 0; n < kSize / N; ++n) sums[n] = Sums(0.0f);

  // Positions that no row sees have a weight of zero, and the cache holds finite numbers there.
  for (uint first = range.x; first < range.y; first += kStep) {
    barrier();
    stage_step(next);
    barrier();
    if (first + kStep < range.y) load_step(span, first + kStep, next);
    UNROLL for (uint n = 0; n < kStep / N; ++n) {
      Sums products = Sums(0.0f);
      UNROLL for (uint k = 0; k < kSize / K; ++k) {
        Columns keys;
        coopMatLoad(keys, staged, n * N * kPitch + k * K / 8, kPitch, kByColumn);
        products = coopMatMulAdd(queries[k], keys, products);
      }
      coopMatStore(products, row_numbers, subgroup_start() + n * N / 4, kRowPitch, kByRow);
    }
    subgroupBarrier();
    weigh(row, first);
    subgroupBarrier();
    Sums fading;
    coopMatLoad(fading, row_numbers, subgroup_start() + kStep / 8, kRowPitch, kByRow);
    UNROLL for (uint n = 0; n < kSize / N; ++n) sums[n] = sums[n] * fading;
    UNROLL for (uint k = 0; k < kStep / K; ++k) {
      Rows weights;
      coopMatLoad(weights, row_numbers, subgroup_start() + k * K / 8, kRowPitch, kByRow);
      UNROLL for (uint n = 0; n < kSize / N; ++n) {
        Columns values;
        coopMatLoad(values, staged, (kStep + k * K) * kPitch + n * N / 8, kPitch, kByRow);
        sums[n] = coopMatMulAdd(weights, values, sums[n]);
      }
    }
  }

  UNROLL for (uint mask = 1; mask < kSharers; mask *= 2) row.total += subgroupShuffleXor(row.total, mask);
  const float factor = inverse_total(span, row.number, row.peak, row.total);
  const uint start = head_of(span, row.number) * kSize / 4;
  UNROLL for (uint feature = 0; feature < kSize; feature += kStep) {
    subgroupBarrier();
    UNROLL for (uint n = 0; n < kStep / N; ++n)
        coopMatStore(sums[feature / N + n], row_numbers, subgroup_start() + n * N / 4, kRowPitch, kByRow);
    subgroupBarrier();
    UNROLL for (uint i = 0; i < kOwnQuads; ++i) {
      const vec4 v = uintBitsToFloat(row_numbers[row_start() + own_quad(i)]) * factor;
      if (row.number < span.rows) QUADS(p.outputs)[start + feature / 4 + own_quad(i)] = floatBitsToUint(v);
    }
  }
}
