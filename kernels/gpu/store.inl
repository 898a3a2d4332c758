// Applies RoPE to queries and keys, and rounds keys and values into a cache of kind A. A workgroup takes some heads of
// one token.
SHARED vec4 transformed_quads[kLargestHead / 4];

KERNEL(store, Store, 256)
#include "sources.inl"

/// Fills this team's part of transformed_quads, and gives the largest magnitude in it.
FN float transform(Source source, uint first, uint quads) {
  for (uint quad = THREAD % LANES; quad < quads; quad += LANES) {
    const vec4 v = source_quad(source, quad);
    UNROLL for (uint i = 0; i < 4; ++i) head_features[4 * (first + quad) + i] = v[i];
  }
  barrier();
  float peak = 0.0f;
  for (uint quad = THREAD % LANES; quad < quads; quad += LANES) {
    transformed_quads[first + quad] = transformed(4 * first, quad, p.heads.padded_size);
    peak = max(peak, largest_of(transformed_quads[first + quad]));
  }
  return team_largest(peak);
}

FN void main() {
  await_input();
  const Heads heads = p.heads;
  const uint token = WORKGROUP.y;
  const uint team = THREAD / LANES;
  const uint head = WORKGROUP.x * heads_stored(heads.padded_size) + team;
  const uint quads = team < heads_stored(heads.padded_size) && head < p.count ? divide_up(heads.padded_size, 4) : 0;
  const bool is_cached = quads > 0 && head >= heads.query_heads;
  uint position = 0;
  Address cached = Address(0);
  if (is_cached) {
    position = WORDS(heads.positions)[token];
    cached = cached_head(heads, A, WORDS(heads.tables)[token], position, head - heads.query_heads);
  }
  const Source source = source_of(token, min(head, p.count - 1));
  float peak = 0.0f;
  if (A == kByteCache) peak = transform(source, team * quads, quads);
  if (A == kByteCache && is_cached && THREAD % LANES == 0) FLOATS(cached)[cached_scale(position)] = peak / 127.0f;
  for (uint quad = THREAD % LANES; quad < quads; quad += LANES) {
    const vec4 v = A == kByteCache ? transformed_quads[team * quads + quad] : source_quad(source, quad);
    const uint at = cached_quad(position, quad);
    if (!is_cached) put_quad(p.outputs, source.row, heads.padded_size, 4 * quad, v);
    if (is_cached && A == kByteCache) WORDS(cached)[at] = to_bytes(v * (peak > 1e-30f ? 127.0f / peak : 0.0f));
    if (is_cached && A == kHalfCache) PAIRS(cached)[at] = cached_halves(v);
    if (is_cached && A == kFloatCache) QUADS(cached)[at] = floatBitsToUint(v);
  }
}

END_KERNEL
