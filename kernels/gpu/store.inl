// Turns queries and keys, and rounds keys and values into a cache of kind A. A workgroup takes one head of one token:
// the queries come first, then the keys, then the values.
SHARED float rounded_features[kLargestHead];

KERNEL(store, Store, 64)

FN float turned(Address heads, uint first, uint i, uint pairs) {
  const float own = FLOATS(heads)[first + i];
  if (i >= 2 * pairs) return own;
  const bool are_neighbours = p.are_neighbours != 0;
  const bool is_second = are_neighbours ? i % 2 == 1 : i >= pairs;
  const uint distance = are_neighbours ? 1 : pairs;
  const uint at = 2 * (WORKGROUP.y * pairs + (are_neighbours ? i / 2 : i % pairs));
  const float other = is_second ? FLOATS(heads)[first + i - distance] : -FLOATS(heads)[first + i + distance];
  return own * FLOATS(p.turns)[at] + other * FLOATS(p.turns)[at + 1];
}

/// Gives the largest magnitude if the cache has bytes.
FN float fill_features() {
  const Heads heads = p.heads;
  const bool is_query = WORKGROUP.x < heads.query_heads;
  const bool is_value = WORKGROUP.x >= heads.query_heads + heads.key_heads;
  const Address source = is_query ? p.queries : is_value ? p.values : p.keys;
  const uint head = is_query ? WORKGROUP.x : (WORKGROUP.x - heads.query_heads) % heads.key_heads;
  const uint first = (WORKGROUP.y * (is_query ? heads.query_heads : heads.key_heads) + head) * heads.size;
  for (uint i = THREAD; i < heads.padded_size; i += THREADS) {
    const float feature = i < heads.size ? turned(source, first, i, is_value ? 0 : p.pairs) : 0.0f;
    if (A == kByteCache) head_features[i] = feature;
    if (A != kByteCache) rounded_features[i] = feature;
  }
  barrier();
  if (A != kByteCache) return 0.0f;
  float peak = 0.0f;
  for (uint i = THREAD; i < heads.padded_size; i += THREADS) {
    rounded_features[i] = transformed(i, heads.padded_size);
    peak = max(peak, abs(rounded_features[i]));
  }
  return workgroup_largest(peak, THREADS);
}

FN vec4 four_features(uint first) {
  vec4 v;
  UNROLL for (uint i = 0; i < 4; ++i) {
    const float feature = rounded_features[first + i];
    v[i] = A == kHalfCache && abs(feature) > kLargestHalf ? (feature > 0.0f ? kLargestHalf : -kLargestHalf) : feature;
  }
  return v;
}

FN void main() {
  await_input();
  const Heads heads = p.heads;
  const uint token = WORKGROUP.y;
  const float peak = fill_features();
  if (WORKGROUP.x < heads.query_heads) {
    for (uint i = THREAD; i < heads.padded_size; i += THREADS) {
      FLOATS(p.outputs)[(token * heads.query_heads + WORKGROUP.x) * heads.padded_size + i] = rounded_features[i];
    }
    return;
  }
  const uint position = WORDS(heads.positions)[token];
  const uint slot = position % kPagePositions;
  const Address head = cached_head(heads, A, WORDS(heads.tables)[token], position, WORKGROUP.x - heads.query_heads);
  if (A == kByteCache && THREAD == 0) FLOATS(head)[heads.padded_size / 4 * kPagePositions + slot] = peak / 127.0f;
  const float inverse = peak > 1e-30f ? 127.0f / peak : 0.0f;
  for (uint o = THREAD; o < heads.padded_size / 8; o += THREADS) {
    Octet v;
    v.low = four_features(8 * o);
    v.high = four_features(8 * o + 4);
    if (A == kByteCache)
      PAIRS(head)[o * kPagePositions + slot] = uvec2(to_bytes(v.low * inverse), to_bytes(v.high * inverse));
    if (A == kHalfCache) QUADS(head)[o * kPagePositions + slot] = to_halves(v);
    if (A == kFloatCache) {
      QUADS(head)[2 * o * kPagePositions + slot] = floatBitsToUint(v.low);
      QUADS(head)[(2 * o + 1) * kPagePositions + slot] = floatBitsToUint(v.high);
    }
  }
}

END_KERNEL
