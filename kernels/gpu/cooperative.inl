// Products for many tokens on Vulkan's cooperative matrices, in halves. A is the encoding. A workgroup of eight
// subgroups takes a large tile, and each subgroup kLines and kTokens of it.
layout(local_size_x_id = 4) in;
layout(std140, binding = 0) uniform Given { Product p; };
/// The four pieces of a line or a token, and if there is room a fifth, so that they fall into different banks.
layout(constant_id = 8) const uint kPitch = 5;
#include "large_tiles.inl"
#include "widening.inl"

const uint kLines = 32, kTokens = 64;
/// An item is one of two groups, of a line and of a token.
const uint kItems = (2 * kLargeTile + gl_WorkGroupSize.x - 1) / gl_WorkGroupSize.x;
/// One stage is filled while the other is multiplied. Each has half of both groups: first the lines, then the tokens.
const uint kStage = 2 * kLargeTile * kPitch;
shared uvec4 staged[2 * kStage];  // and at the end M tokens' results from each subgroup

struct Item {
  Narrow weights;
  uvec4 inputs[4];
};

uint item_at(uint i) { return min(i * gl_WorkGroupSize.x + THREAD, 2 * kLargeTile - 1); }
uint first_line() { return gl_SubgroupID % (kLargeTile / kLines) * kLines; }
uint first_token() { return gl_SubgroupID / (kLargeTile / kLines) * kTokens; }

Item load_item(Tile tile, uint number, uint start) {
  const uint line = number / 2;
  Item item;
  item.weights = load_narrow(weights_at(tile, line), stacked_row_at(tile, line), start + number % 2);
  const uint token = tile.first_token + min(line, tile.tokens - 1);
  const uint at = (token * all_runs() * 4 + start) * 4 + number % 2;
  UNROLL for (uint i = 0; i < 4; ++i) item.inputs[i] = QUADS(p.inputs)[at + 2 * i];
  return item;
}

void stage_item(Item item, uint number, uint stage) {
  const uint at = stage * kStage + number / 2 * kPitch;
  const uvec4 terms = half_terms(item.weights);
  UNROLL for (uint i = 0; i < 2; ++i) {
    staged[at + number % 2 * 2 + i] = widened(item.weights, terms, 2 * stage + i);
    staged[at + kLargeTile * kPitch + 2 * i + number % 2] = item.inputs[2 * i + stage];
  }
}

void write_results(Tile tile, uint start) {
  const uint quads = p.is_gated != 0 ? 2 : 1;  // of a thread
  for (uint i = gl_SubgroupInvocationID * quads; i < M * kLines / 4; i += gl_SubgroupSize * quads) {
    const uint t = start + 4 * i / kLines;
    const uint line = first_line() + 4 * i % kLines;
    const uint at = gl_SubgroupID * M * kLines / 4 + i;
    if (t >= tile.tokens) break;
    write_lines(tile, t, line, uintBitsToFloat(staged[at]), uintBitsToFloat(staged[at + quads - 1]),
                residual_at(tile, t, line));
  }
}

void main() {
  const Tile tile = own_tile(kLargeTile);
  if (tile.tokens == 0) return;
  const uint end = 4 * all_runs();
  const bool has_tokens = first_token() < tile.tokens;
  Sums sums[kTokens / M][kLines / N];
  UNROLL for (uint m = 0; m < kTokens / M; ++m) {
    UNROLL for (uint n = 0; n < kLines / N; ++n) sums[m][n] = Sums(0.0f);
  }
  Item next[kItems];
  UNROLL for (uint i = 0; i < kItems; ++i) next[i] = load_item(tile, item_at(i), 0);

  for (uint start = 0; start < end; start += 2) {
    Item items[kItems];
    UNROLL for (uint i = 0; i < kItems; ++i) {
      items[i] = next[i];
      next[i] = load_item(tile, item_at(i), min(start + 2, end - 2));
    }
    UNROLL for (uint stage = 0; stage < 2; ++stage) {
      UNROLL for (uint i = 0; i < kItems; ++i) stage_item(items[i], item_at(i), stage);
      barrier();
      UNROLL for (uint piece = 0; piece < 4; piece += K / 8) {
        if (!has_tokens) break;
        const uint at = stage * kStage + piece;
        Columns columns[kLines / N];
        UNROLL for (uint n = 0; n < kLines / N; ++n) {
          coopMatLoad(columns[n], staged, at + (first_line() + n * N) * kPitch, kPitch, kByColumn);
        }
        UNROLL for (uint m = 0; m < kTokens / M; ++m) {
          Rows inputs;
          coopMatLoad(inputs, staged, at + (kLargeTile + first_token() + m * M) * kPitch, kPitch, kByRow);
          UNROLL for (uint n = 0; n < kLines / N; ++n) sums[m][n] = coopMatMulAdd(inputs, columns[n], sums[m][n]);
        }
      }
    }
  }

  // The outer loop is not unrolled, to keep the code small, and matrices cannot be picked by a variable.
  [[dont_unroll]] for (uint turn = 0; turn < kTokens / M; ++turn) {
    barrier();
    UNROLL for (uint m = 0; m < kTokens / M; ++m) {
      if (m != turn) continue;
      UNROLL for (uint n = 0; n < kLines / N; ++n) {
        coopMatStore(sums[m][n], staged, (gl_SubgroupID * M * kLines + n * N) / 4, kLines / 4, kByRow);
      }
    }
    barrier();
    write_results(tile, first_token() + turn * M);
  }
}
