// Rounds heads into the rows of a cache of kind A. A workgroup takes one head of a token, and a thread four features.
KERNEL(keep_rows, KeepRows, kLargestHead / 4)
#include "cached_rows.inl"

FN void main() {
  await_input();
  const uint token = WORKGROUP.y;
  const uint position = WORDS(p.positions)[token];
  if ((position + 1) % p.rows.group != 0) return;
  const uint padded_size = p.rows.padded_size;
  const vec4 v = in_other_basis(quad_of(p.inputs, token * WORKGROUPS.x + WORKGROUP.x, p.size, 4 * THREAD), padded_size);
  float peak = 0.0f;
  if (A == kByteCache) peak = workgroup_largest(largest_of(v), THREADS);
  if (4 * THREAD >= padded_size) return;
  const Address row = row_at(p.rows, WORDS(p.tables)[token], WORKGROUP.x, position / p.rows.group);
  if (A == kFloatCache) QUADS(row)[THREAD] = floatBitsToUint(v);
  if (A == kHalfCache) PAIRS(row)[THREAD] = uvec2(finite_halves(v.x, v.y), finite_halves(v.z, v.w));
  if (A == kByteCache) WORDS(row)[THREAD] = to_bytes(v * (peak > 1e-30f ? 127.0f / peak : 0.0f));
  if (A == kByteCache && THREAD == 0) FLOATS(row)[padded_size / 4] = peak / 127.0f;
}

END_KERNEL
