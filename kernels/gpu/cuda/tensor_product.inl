// Products for many tokens on tensor cores. A is the encoding; a workgroup takes B rows and as many tokens.
// Weights are widened to halves in registers. A product's columns may come in any order, so each lane takes a whole
// group, with its own scales, and the inputs' pieces are read to match.
KERNEL(tensor_product, Product, B == kLargeTile ? 256 : 64)
#include "kernels/gpu/projections.inl"

/// With all 128 tokens in a warp, the registers spill.
static constexpr uint kWarpTokens = B == kLargeTile ? 64 : B;
static constexpr uint kWarpRows = B == kLargeTile ? 32 : 16;
static constexpr uint kLaneRows = kWarpRows / 8;
static constexpr uint kRunPieces = kHalfColumns / 8;
static constexpr uint kStagePieces = B * kRunPieces;

FN static uint warp_row() { return THREAD / 32 * kWarpRows % B; }
FN static uint warp_token() { return THREAD / 32 * kWarpRows / B * kWarpTokens; }

/// Where a stage has piece `o` of a token's group `g`, so that eight neighbouring lanes read different banks.
FN static uint place_of(uint token, uint g, uint o) { return token * kRunPieces + ((4 * o + g) ^ token % 2 * 4); }

/// The inputs' buffer has whole tiles of rows.
FN void fetch_inputs(uint run, uint runs) {
  constexpr uint kTokensAtOnce = THREADS / kRunPieces;
  const uint token = THREAD / kRunPieces;
  const uint piece = THREAD % kRunPieces;
  uvec4* const to = launch_memory() + run % kTensorStages * kStagePieces + place_of(token, piece / 4, piece % 4);
  const uvec4* from = QUADS(p.inputs) + ((WORKGROUP.y * B + token) * runs + run) * kRunPieces + piece;
  if (run < runs) {
    UNROLL for (uint i = 0; i < B / kTokensAtOnce; ++i, from += runs * THREADS) copy_later(to + i * THREADS, from);
  }
  end_batch();
}

/// The scale of each half of a group and then its offset, each twice as a half.
FN uvec4 half_terms(Raw raw) {
  uvec4 words;
  const vec4 terms = terms_of(raw);
  UNROLL for (uint i = 0; i < 4; ++i) words[i] = packHalf2x16(vec2(terms[i]));
  return words;
}

/// Weights 8 o to 8 o + 7. The half with the bits 0x6400 | q is exactly 1024 + q.
FN uvec4 widened(Raw raw, uvec4 terms, uint o) {
  const uint start = (0xe400 + (has_signed_codes() ? 128 : zero_point())) * 0x10001U;
  uvec4 halves;
  UNROLL for (uint i = 0; i < 4; ++i) {
    const uint codes = codes_of(raw, 2 * o + i / 2) ^ (has_signed_codes() ? 0x80808080U : 0);
    const uint levels = multiply_add_halves(pick_bytes(codes, 0x64, i % 2 == 0 ? 0x4140 : 0x4342), 0x3c003c00, start);
    halves[i] = multiply_add_halves(levels, terms[o / 2], has_offsets() ? terms[2 + o / 2] : 0);
  }
  return halves;
}

FN uvec4 float_halves(Weights weights, uint row, uint group, uint o) {
  return A == kF16 ? load_piece(weights, row, group, o) : to_halves(load_floats(weights, row, group, o));
}

using Sums = vec4[kLaneRows / 2][kWarpTokens / 8];

/// Goes through shared memory, so that neighbouring lanes write neighbouring rows.
FN void finish(const Sums& sums, uint which, uint first_row) {
  constexpr uint kPitch = B + 4;
  float* const results = reinterpret_cast<float*>(launch_memory());
  barrier();
  UNROLL for (uint i = 0; i < kLaneRows / 2 * (kWarpTokens / 8) * 4; ++i) {
    const uint m = i / 4 % (kLaneRows / 2);
    const uint n = i / 4 / (kLaneRows / 2);
    const uint row = warp_row() + 16 * m + i / 2 % 2 * 8 + THREAD % 32 / 4;
    results[(warp_token() + 8 * n + THREAD % 4 * 2 + i % 2) * kPitch + row] = sums[m][n][i % 4];
  }
  barrier();
  const Projection projection = p.projections[which];
  const uint row = THREAD % B;
  const uint tokens = min(B, p.tokens - WORKGROUP.y * B);
  for (uint t = THREAD / B; t < tokens && first_row + row < projection.weights.rows; t += THREADS / B) {
    const uint token = WORKGROUP.y * B + t;
    write_product(projection, token, first_row + row, results[t * kPitch + row] * FLOATS(p.token_scales)[token], 1.0F);
  }
}

FN void main() {
  const uint which = own_projection();
  const Weights weights = p.projections[which].weights;
  const uint first_row = (WORKGROUP.x - p.projections[which].first_workgroup) * B;
  const uint runs = divide_up(weights.columns, kHalfColumns);
  const auto row_at = [&](uint r) { return min(first_row + warp_row() + 8 * r + THREAD % 32 / 4, weights.rows - 1); };
  // Past the last group, the inputs are zeros.
  const auto group_at = [&](uint run) { return min(4 * run + THREAD % 4, groups_in(weights) - 1); };
  Raw next[kLaneRows] = {};
  UNROLL for (uint r = 0; r < kLaneRows && !is_float(A); ++r) next[r] = load_group(weights, row_at(r), group_at(0));
  await_input();
  for (uint run = 0; run + 1 < kTensorStages; ++run) fetch_inputs(run, runs);

  Sums sums = {};
  for (uint run = 0; run < runs; ++run) {
    Raw raws[kLaneRows] = {};
    uvec4 terms[kLaneRows] = {};
    UNROLL for (uint r = 0; r < kLaneRows && !is_float(A); ++r) {
      raws[r] = next[r];
      terms[r] = half_terms(raws[r]);
      next[r] = load_group(weights, row_at(r), group_at(run + 1));
    }
    await_batches<kTensorStages - 2>();
    barrier();
    fetch_inputs(run + kTensorStages - 1, runs);
    const uvec4* const stage = launch_memory() + run % kTensorStages * kStagePieces;
    UNROLL for (uint o = 0; o < 4; ++o) {
      uvec4 rows[kLaneRows];
      UNROLL for (uint r = 0; r < kLaneRows; ++r) {
        rows[r] = is_float(A) ? float_halves(weights, row_at(r), group_at(run), o) : widened(raws[r], terms[r], o);
      }
      UNROLL for (uint n = 0; n < kWarpTokens / 8; ++n) {
        const uvec4 inputs = stage[place_of(warp_token() + 8 * n + THREAD % 32 / 4, THREAD % 4, o)];
        UNROLL for (uint i = 0; i < kLaneRows; ++i) {
          const uint m = i % (kLaneRows / 2);
          const uint w = i / (kLaneRows / 2) * 2;
          multiply_tiles({rows[2 * m][w], rows[2 * m + 1][w], rows[2 * m][w + 1], rows[2 * m + 1][w + 1]},
                         {inputs[w], inputs[w + 1]}, sums[m][n]);
        }
      }
    }
  }
  finish(sums, which, first_row);
}

END_KERNEL
