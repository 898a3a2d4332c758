// What the kernels share that multiply kLargeTile lines of weights in halves. A line is a row of the projection. If
// that is gated, four rows of it and four of its factor take turns.
#include "projections.inl"

/// A workgroup's part of the product.
struct Tile {
  uint projection;
  uint expert;
  uint first_token;
  uint tokens;  ///< zero past the end of a queue
};

FN Tile own_tile(uint most_tokens) {
  Tile tile;
  tile.projection = own_projection();
  tile.first_token = WORKGROUP.y * most_tokens;
  const uvec2 entry =
      p.queue.tiles == 0 ? uvec2(0u, min(most_tokens, p.tokens - tile.first_token)) : PAIRS(p.queue.tiles)[WORKGROUP.y];
  tile.expert = entry.x;
  tile.tokens = entry.y;
  return tile;
}

FN uint rows_of(Tile tile) { return p.projections[tile.projection].weights.rows; }

FN uint row_at(Tile tile, uint line) {
  const uint number = own_workgroup() - p.projections[tile.projection].first_workgroup;
  return p.is_gated != 0 ? number * (kLargeTile / 2) + line / 8 * 4 + line % 4 : number * kLargeTile + line;
}

/// Among the rows of all experts. Past the last row it gives that one, and such results are dropped.
FN uint stacked_row_at(Tile tile, uint line) {
  return tile.expert * rows_of(tile) + min(row_at(tile, line), rows_of(tile) - 1);
}

FN Weights weights_at(Tile tile, uint line) {
  Weights weights = p.projections[tile.projection].weights;
  if (p.is_gated != 0 && line / 4 % 2 == 1) weights.data = p.projections[1].weights.data;
  return weights;
}

FN uint all_runs() { return divide_up(p.projections[0].weights.columns, kHalfColumns); }

// From here on, `t` counts the tile's tokens.

FN vec4 residual_at(Tile tile, uint t, uint line) {
  const Address residual = p.projections[tile.projection].residual;
  if (residual == 0 || t >= tile.tokens) return vec4(0.0f);
  return quad_of(residual, tile.first_token + t, rows_of(tile), row_at(tile, line));
}

FN vec4 biased(Tile tile, uint which, uint t, uint row, vec4 sums) {
  const float scale =
      p.queue.tiles == 0 ? p.projections[which].scale : FLOATS(p.projections[which].scales)[tile.expert];
  const vec4 products = sums * FLOATS(p.token_scales)[tile.first_token + t] * scale;
  if (p.projections[which].bias == 0) return products;
  return products + quad_of(p.projections[which].bias, tile.expert, rows_of(tile), row);
}

/// Writes four rows from the sums of their lines. If they are gated, `later` has those of the next four lines.
FN void write_lines(Tile tile, uint t, uint line, vec4 sums, vec4 later, vec4 residual) {
  const uint token = p.queue.tiles == 0 ? tile.first_token + t : WORDS(p.queue.slots)[tile.first_token + t];
  const uint row = row_at(tile, line);
  const uint activation = p.projections[tile.projection].activation;
  const Address factors = p.projections[tile.projection].factor;
  const bool has_factor = p.is_gated != 0 || factors != 0;
  vec4 v = biased(tile, tile.projection, t, row, sums);
  vec4 factor = vec4(1.0f);
  if (p.is_gated != 0) factor = biased(tile, 1, t, row, later);
  if (factors != 0) factor = quad_of(factors, token, rows_of(tile), row);
  if (activation == kSilu) {  // the usual one, apart for speed
    UNROLL for (uint i = 0; i < 4; ++i) v[i] = activated(kSilu, v[i]) * factor[i];
  } else if (activation != kNoActivation || has_factor) {
    UNROLL for (uint i = 0; i < 4; ++i) v[i] = gated_by(activation, v[i], has_factor, factor[i]);
  }
  put_quad(p.projections[tile.projection].outputs, token, rows_of(tile), row, v + residual);
}
