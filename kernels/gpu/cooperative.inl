// Products for many tokens on Vulkan's cooperative matrices, in halves. A is the encoding. A workgroup of eight
// subgroups takes kLargeTile rows and as many tokens; each subgroup takes 32 rows and 64 tokens.
layout(local_size_x_id = 4) in;
layout(std140, binding = 0) uniform Given { Product p; };
// The device's shape: tokens, rows and columns.
layout(constant_id = 5) const uint M = 16;
layout(constant_id = 6) const uint N = 16;
layout(constant_id = 7) const uint K = 16;
#include "projections.inl"

#define Inputs coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Columns coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

const uint kRows = 32, kTokens = 64;
/// Two groups of each row, and one piece more so that rows fall into different banks.
const uint kPitch = 9;
shared uvec4 staged[kLargeTile * kPitch];  // and at the end M tokens' results from each subgroup

void stage(Weights weights, uint first_row, uint start) {
  for (uint item = THREAD; item < 2 * kLargeTile; item += gl_WorkGroupSize.x) {
    const uint row = min(first_row + item / 2, weights.rows - 1);
    const uint group = min(start + item % 2, groups_in(weights) - 1);  // the inputs there are zeros
    Raw raw;
    if (!is_float(A)) raw = load_group(weights, row, group);
    UNROLL for (uint o = 0; o < 4; ++o) {
      staged[item / 2 * kPitch + item % 2 * 4 + o] =
          to_halves(is_float(A) ? load_floats(weights, row, group, o) : decoded(raw, o));
    }
  }
}

void write_results(uint which, uint first_token, uint first_row) {
  for (uint i = gl_SubgroupInvocationID; i < M * kRows; i += gl_SubgroupSize) {
    const uint token = first_token + i / kRows;
    const uint row = first_row + i % kRows;
    if (token >= p.tokens || row >= p.projections[which].weights.rows) continue;
    const float sum =
        uintBitsToFloat(staged[(gl_SubgroupID * M * kRows + i) / 4][i % 4]) * FLOATS(p.token_scales)[token];
    write_product(p.projections[which], token, row, sum, 1.0f);
  }
}

void main() {
  const uint which = own_projection();
  const Weights weights = p.projections[which].weights;
  const uint first_row = (WORKGROUP.x - p.projections[which].first_workgroup) * kLargeTile;
  const uint own_rows = gl_SubgroupID % 4 * kRows;
  const uint first_token = WORKGROUP.y * kLargeTile + gl_SubgroupID / 4 * kTokens;
  const uint pitch = divide_up(weights.columns, kHalfColumns) * (kHalfColumns / 8);
  Sums sums[kTokens / M][kRows / N];
  UNROLL for (uint m = 0; m < kTokens / M; ++m) { UNROLL for (uint n = 0; n < kRows / N; ++n) sums[m][n] = Sums(0.0f); }

  for (uint start = 0; start < groups_in(weights); start += 2) {
    stage(weights, first_row, start);
    barrier();
    for (uint piece = 0; piece < 8; piece += K / 8) {
      Columns columns[kRows / N];
      UNROLL for (uint n = 0; n < kRows / N; ++n) {
        coopMatLoad(columns[n], staged, (own_rows + n * N) * kPitch + piece, kPitch,
                    gl_CooperativeMatrixLayoutColumnMajor);
      }
      UNROLL for (uint m = 0; m < kTokens / M; ++m) {
        Inputs inputs;  // the buffer has whole tiles of rows
        coopMatLoad(inputs, QUADS(p.inputs), (first_token + m * M) * pitch + 4 * start + piece, pitch,
                    gl_CooperativeMatrixLayoutRowMajor);
        UNROLL for (uint n = 0; n < kRows / N; ++n) sums[m][n] = coopMatMulAdd(inputs, columns[n], sums[m][n]);
      }
    }
    barrier();
  }

  // The outer loop is not unrolled, to keep the code small, and matrices cannot be picked by a variable.
  [[dont_unroll]] for (uint turn = 0; turn < kTokens / M; ++turn) {
    UNROLL for (uint m = 0; m < kTokens / M; ++m) {
      if (m != turn) continue;
      UNROLL for (uint n = 0; n < kRows / N; ++n) {
        coopMatStore(sums[m][n], staged, (gl_SubgroupID * M * kRows + n * N) / 4, kRows / 4,
                     gl_CooperativeMatrixLayoutRowMajor);
      }
    }
    barrier();
    write_results(which, first_token + turn * M, first_row + own_rows);
    barrier();
  }
}
