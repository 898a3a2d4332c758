// Products for many tokens on tensor cores. A is the encoding; a workgroup takes a large tile's lines and B tokens, and
// a warp 16 lines. Weights are widened to halves in registers. A product's columns may come in any order, so each lane
// takes a whole group, with its own scales, and the inputs are laid out to match.
KERNEL(tensor_product, Product, kLargeTile / 16 * 32)

/// A warp reads only a little of each row at a time.
FN static auto streamed(const auto& place) { return with_neighbours(place); }

#include "kernels/gpu/large_tiles.inl"
#include "kernels/gpu/widening.inl"

static constexpr uint kStages = product_stages(B);
static constexpr uint kRunPieces = B * kHalfColumns / 8;
/// Runs of weights that a lane holds.
static constexpr uint kDepth = is_float(A) || !has_planes(A) ? 2 : 3;
// The octets of a batch of products, and the batches that may still run while the next is widened. With others, ptxas
// makes Hopper's products wait for each other, and says so.
static constexpr uint kOctets = B == kLargeTile ? 1 : 2;
static constexpr int kLeft = B == kLargeTile && !is_float(A) ? 1 : 0;

using Inputs = Stages<kStages, kRunPieces, THREADS>;
using Sums = vec4[B / 8];

FN static uint own_line(uint r) { return THREAD / 32 * 16 + 8 * r + THREAD % 32 / 4; }

/// Goes through shared memory, so that neighbouring lanes write neighbouring rows.
FN void finish(const Sums& sums, Tile tile) {
  constexpr uint kPitch = kLargeTile + 4;
  float* const results = reinterpret_cast<float*>(launch_memory());
  barrier();
  UNROLL for (uint i = 0; i < B / 2; ++i) {
    results[(i / 4 * 8 + THREAD % 4 * 2 + i % 2) * kPitch + own_line(i / 2 % 2)] = sums[i / 4][i % 4];
  }
  barrier();
  const auto quad_at = [&](uint t, uint line) { return launch_memory()[(t * kPitch + line) / 4]; };
  const uint lines = p.is_gated != 0 ? 8 : 4;  // of a thread
  const uint line = THREAD * lines % kLargeTile;
  const uint step = THREADS * lines / kLargeTile;
  for (uint first = THREAD * lines / kLargeTile; first < tile.tokens; first += 4 * step) {
    vec4 residuals[4];
    UNROLL for (uint i = 0; i < 4; ++i) residuals[i] = residual_at(tile, first + i * step, line);
    UNROLL for (uint i = 0; i < 4; ++i) {
      const uint t = first + i * step;
      if (t >= tile.tokens) break;
      write_lines(tile, t, line, uintBitsToFloat(quad_at(t, line)), uintBitsToFloat(quad_at(t, line + lines - 4)),
                  residuals[i]);
    }
  }
}

FN void main() {
  const Tile tile = own_tile(B);
  if (tile.tokens == 0) return await_input();
  const Weights weights = weights_at(tile, own_line(0));
  const uint rows[2] = {stacked_row_at(tile, own_line(0)), stacked_row_at(tile, own_line(1))};
  const uint runs = all_runs();
  const uvec4* const inputs = QUADS(p.inputs) + WORKGROUP.y * runs * kRunPieces;
  const auto load = [&](uint run, Narrow(&both)[2]) {
    UNROLL for (uint r = 0; r < 2; ++r) both[r] = load_narrow(weights, rows[r], 4 * run + THREAD % 4);
  };
  Narrow held[kDepth][2];
  UNROLL for (uint run = 0; run < kDepth; ++run) load(run, held[run]);
  Inputs::start();
  await_product_input();
  for (uint run = 0; run + 1 < kStages; ++run) Inputs::fill(run, runs, inputs + run * kRunPieces);
  barrier();

  Sums sums = {};
  pin_all(sums);
  for (uint first = 0; first < runs; first += kDepth) {
    UNROLL for (uint i = 0; i < kDepth; ++i) {
      const uint run = first + i;
      if (run >= runs) break;
      const uvec4 terms[2] = {half_terms(held[i][0]), half_terms(held[i][1])};
      const uvec4* const stage = Inputs::template await<kStages - 2>(run);
      UNROLL for (uint o = 0; o < 4; o += kOctets) {
        uvec4 halves[2 * kOctets];
        UNROLL for (uint j = 0; j < kOctets; ++j) {
          const uvec4 upper = widened(held[i][0], terms[0], o + j);
          const uvec4 lower = widened(held[i][1], terms[1], o + j);
          halves[2 * j] = {upper.x, lower.x, upper.z, lower.z};
          halves[2 * j + 1] = {upper.y, lower.y, upper.w, lower.w};
        }
        if (o + kOctets == 4 && kLeft == 0) load(run + kDepth, held[i]);
        begin_sums(halves);
        UNROLL for (uint j = 0; j < 2 * kOctets; ++j)
            add_product<Factor::inputs>(halves[j], stage + j % 2 * kRunPieces / 2, o + j / 2, sums);
        if (o + kOctets == 4 && kLeft != 0) load(run + kDepth, held[i]);
        end_sums();
        if (kLeft != 0) await_sums<kLeft>();
        if (o == 0) {
          if (is_hopper()) barrier();  // only now have the products of the run before ended
          Inputs::fill(run + kStages - 1, runs, inputs + (run + kStages - 1) * kRunPieces);
        }
        if (kLeft == 0) await_sums<0>(sums);
      }
    }
  }
  await_sums<0>(sums);
  finish(sums, tile);
  await_other_launches();
}

END_KERNEL
