// What the kernels of a Product share.
#include "weights.inl"

/// The number of the projection that this workgroup works on.
FN uint own_projection() {
  uint number = 0;
  UNROLL for (uint i = 1; i < kMostProjections; ++i) {
    if (p.projections[i].workgroups > 0 && WORKGROUP.x >= p.projections[i].first_workgroup) number = i;
  }
  return number;
}

/// Sixteen bytes of a prepared row.
FN uvec4 input_piece(uint token, uint groups, uint group, uint plane) {
  return QUADS(p.inputs)[(min(token, p.tokens - 1) * (is_float(A) ? 8 : 3) + plane) * groups + group];
}
