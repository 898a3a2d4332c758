// Products for many tokens on any device. A is the encoding. A workgroup takes kTile rows and as many tokens, and a
// thread four of each. Shared memory holds four groups of bytes, or one of floats.
SHARED uvec4 tile_weights[12][kTile];
SHARED uvec4 tile_inputs[12][kTile];

KERNEL(tile, Product, 256)
#include "projections.inl"

/// For each of its tokens, a thread's four rows.
struct TileSums {
  vec4 of[4];
};

FN uint own_row(uint i) { return THREAD % 16 + 16 * i; }
FN uint own_token(uint i) { return THREAD / 16 + 16 * i; }
FN bool has_tokens(uint i) { return WORKGROUP.y * kTile + 16 * i < p.tokens; }

/// Four neighbouring threads load for one row and one token.
FN void fill(Weights weights, uint first_row, uint start) {
  const uint groups = groups_in(weights);
  const uint line = THREAD / 4;
  const uint part = THREAD % 4;
  const uint row = min(first_row + line, weights.rows - 1);
  const uint token = WORKGROUP.y * kTile + line;
  if (is_float(A)) {
    const Octet v = load_floats(weights, row, start, part);
    tile_weights[2 * part][line] = floatBitsToUint(v.low);
    tile_weights[2 * part + 1][line] = floatBitsToUint(v.high);
    UNROLL for (uint i = 0; i < 2; ++i) tile_inputs[2 * part + i][line] =
        input_piece(token, groups, start, 2 * part + i);
  } else if (start + part < groups) {
    const ByteGroup group = as_bytes(load_group(weights, row, start + part));
    tile_weights[3 * part][line] = group.first;
    tile_weights[3 * part + 1][line] = group.last;
    tile_weights[3 * part + 2][line] = floatBitsToUint(group.terms);
    UNROLL for (uint i = 0; i < 3; ++i) tile_inputs[3 * part + i][line] = input_piece(token, groups, start + part, i);
  }
}

FN ByteGroup joined(uvec4 first, uvec4 last, uvec4 terms) {
  ByteGroup group;
  group.first = first;
  group.last = last;
  group.terms = uintBitsToFloat(terms);
  return group;
}

FN TileSums add_bytes(TileSums sums, uint plane) {
  ByteGroup rows[4];
  UNROLL for (uint r = 0; r < 4; ++r) {
    const uint row = own_row(r);
    rows[r] = joined(tile_weights[plane][row], tile_weights[plane + 1][row], tile_weights[plane + 2][row]);
  }
  UNROLL for (uint t = 0; t < 4; ++t) {
    if (!has_tokens(t)) break;
    const uint token = own_token(t);
    const ByteGroup inputs =
        joined(tile_inputs[plane][token], tile_inputs[plane + 1][token], tile_inputs[plane + 2][token]);
    UNROLL for (uint r = 0; r < 4; ++r) sums.of[t][r] = plus_product(rows[r], inputs, sums.of[t][r]);
  }
  return sums;
}

FN TileSums add_floats(TileSums sums, uint plane) {
  vec4 rows[4];
  UNROLL for (uint r = 0; r < 4; ++r) rows[r] = uintBitsToFloat(tile_weights[plane][own_row(r)]);
  UNROLL for (uint t = 0; t < 4; ++t) {
    if (!has_tokens(t)) break;
    const vec4 inputs = uintBitsToFloat(tile_inputs[plane][own_token(t)]);
    UNROLL for (uint r = 0; r < 4; ++r) sums.of[t][r] = plus_dot(rows[r], inputs, sums.of[t][r]);
  }
  return sums;
}

FN void main() {
  await_input();
  const uint which = own_projection();
  const Weights weights = p.projections[which].weights;
  const uint first_row = (own_workgroup() - p.projections[which].first_workgroup) * kTile;
  TileSums sums;
  UNROLL for (uint t = 0; t < 4; ++t) sums.of[t] = vec4(0.0f);
  for (uint start = 0; start < groups_in(weights); start += is_float(A) ? 1 : 4) {
    fill(weights, first_row, start);
    barrier();
    const uint count = is_float(A) ? 8 : min(4u, groups_in(weights) - start);
    for (uint i = 0; i < count; ++i) sums = is_float(A) ? add_floats(sums, i) : add_bytes(sums, 3 * i);
    barrier();
  }
  UNROLL for (uint t = 0; t < 4; ++t) {
    const uint token = WORKGROUP.y * kTile + own_token(t);
    for (uint r = 0; r < 4 && token < p.tokens && first_row + own_row(r) < weights.rows; ++r) {
      const float sum = r < 2 ? (r == 0 ? sums.of[t].x : sums.of[t].y) : (r == 2 ? sums.of[t].z : sums.of[t].w);
      write_product(p.projections[which], token, first_row + own_row(r), sum, 1.0f);
    }
  }
}

END_KERNEL
