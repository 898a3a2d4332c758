// What the kernels of a Product share.
#include "weights.inl"

FN uint own_workgroup() { return p.first_workgroup + WORKGROUP.x; }

/// Once the first launch of a product has its input, so have the later ones.
FN void await_product_input() {
  if (p.first_workgroup == 0) await_input();
  if (p.first_workgroup != 0) admit_next();
}

/// A later launch must not end before the first, for the next kernel waits only for the last.
FN void await_other_launches() {
  if (p.first_workgroup != 0) await_input();
}

/// The number of the projection that this workgroup works on.
FN uint own_projection() {
  uint number = 0;
  UNROLL for (uint i = 1; i < kMostProjections; ++i) {
    if (p.projections[i].workgroups > 0 && own_workgroup() >= p.projections[i].first_workgroup) number = i;
  }
  return number;
}

/// Sixteen bytes of a prepared row.
FN uvec4 input_piece(uint token, uint groups, uint group, uint plane) {
  return QUADS(p.inputs)[(min(token, p.tokens - 1) * (is_float(A) ? 8 : 3) + plane) * groups + group];
}
