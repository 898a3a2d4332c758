// Products for B tokens at a time, in decoding. A SIMD-group takes four rows, or two of a gate and of its factor. It
// reads whole rows of inputs, so it does their RMSNorm on the way.
KERNEL(FloatStream, Product)
#include "kernels/gpu/projections.inl"

#include "kernels/gpu/metal/float_rows.inl"

FN void run() {
  const uint which = own_projection();
  const Weights first = p.projections[which].weights;
  const Weights second = p.projections[p.is_gated != 0 ? 1 : which].weights;
  const uint own_rows = p.is_gated != 0 ? 2 : 4;
  const uint team = (own_workgroup() - p.projections[which].first_workgroup) * (kFloatStreamRows / 4) + THREAD / LANES;
  uvec4 rows;
  uvec4 tokens;
  UNROLL for (uint i = 0; i < 4; ++i) {
    rows[i] = min(team * own_rows + i % own_rows, first.rows - 1);
    tokens[i] = min(WORKGROUP.y * B + i, p.tokens - 1);
  }
  const FloatSums sums = multiply_rows(first, second, rows, p.inputs, tokens, B, p.gain);

  const uint lane = THREAD % LANES;
  const uint row = team * own_rows + lane;
  UNROLL for (uint t = 0; t < kStreamTokens; ++t) {
    if (t >= B || WORKGROUP.y * B + t >= p.tokens || lane >= own_rows || row >= first.rows) break;
    const float norm = p.gain == 0 ? 1.0f : 1.0f / sqrt(sums.squares[t] / float(first.columns) + p.epsilon);
    const float factor = p.is_gated != 0 ? with_bias(p.projections[1], row, sums.of[t][2 + lane] * norm) : 1.0f;
    write_product(p.projections[which], tokens[t], row, sums.of[t][lane] * norm, factor);
  }
}

END_KERNEL(FloatStream, Product, 1)
