// Reading a step's own heads, for a cache of kind A. A team takes a head, and a lane four features at a time.

struct Source {
  Address features;
  Address gain;
  uint token;
  uint row;  ///< among the heads of all tokens
  uint pairs;
  float factor;  ///< of the norm
};

/// The heads are numbered as the queries, then the keys, then the values. Whole teams call this.
FN Source source_of(uint token, uint head) {
  const bool is_query = head < p.heads.query_heads;
  const bool is_value = head >= p.heads.query_heads + p.heads.key_heads;
  Source source;
  source.features = is_query ? p.sources.queries : is_value ? p.sources.values : p.sources.keys;
  source.gain = is_query ? p.sources.query_gain : is_value ? Address(0) : p.sources.key_gain;
  source.token = token;
  source.row = is_query ? token * p.heads.query_heads + head
                        : (is_value ? token - 1 : token) * p.heads.key_heads + head - p.heads.query_heads;
  source.pairs = is_value ? 0 : p.sources.pairs;
  source.factor = 1.0f;
  if (p.sources.query_gain == 0) return source;
  float squares = 0.0f;
  for (uint i = 4 * (THREAD % LANES); i < p.heads.size; i += 4 * LANES) {
    const vec4 v = quad_of(source.features, source.row, p.heads.size, i);
    squares += sum_of(v * v);
  }
  source.factor = 1.0f / sqrt(team_sum(squares) / float(p.heads.size) + p.sources.epsilon);
  return source;
}

/// Normalized and rotated by RoPE, and zeros past the head's end.
FN vec4 source_quad(Source source, uint quad) {
  const bool are_neighbours = p.sources.are_neighbours != 0;
  vec4 own = quad_of(source.features, source.row, p.heads.size, 4 * quad);
  vec4 others = vec4(0.0f);
  vec4 other_gains = vec4(0.0f);
  vec4 cosines = vec4(1.0f);
  vec4 sines = vec4(0.0f);
  vec4 signs;
  UNROLL for (uint j = 0; j < 4; ++j) {
    const uint i = 4 * quad + j;
    const bool is_second = are_neighbours ? j % 2 == 1 : i >= source.pairs;
    const uint other = are_neighbours ? i ^ 1 : is_second ? i - source.pairs : i + source.pairs;
    signs[j] = is_second ? 1.0f : -1.0f;
    if (i < 2 * source.pairs) {
      const uvec2 cos_sin =
          PAIRS(p.sources.cos_sin)[source.token * source.pairs + (are_neighbours ? i / 2 : min(i, other))];
      cosines[j] = uintBitsToFloat(cos_sin.x);
      sines[j] = uintBitsToFloat(cos_sin.y);
      others[j] = FLOATS(source.features)[source.row * p.heads.size + other];
      if (source.gain != 0) other_gains[j] = FLOATS(source.gain)[other];
    }
  }
  if (source.gain != 0) {
    own = own * source.factor * quad_of(source.gain, 0, p.heads.size, 4 * quad);
    others = others * source.factor * other_gains;
  }
  return own * cosines + others * signs * sines;
}

/// Among the quads of a cached head.
FN uint cached_quad(uint position, uint quad) {
  const uint slot = position % kPagePositions;
  return A == kFloatCache ? quad * kPagePositions + slot : (quad / 2 * kPagePositions + slot) * 2 + quad % 2;
}

/// Among the words of a cached head of bytes.
FN uint cached_scale(uint position) { return p.heads.padded_size / 4 * kPagePositions + position % kPagePositions; }

FN uvec2 cached_halves(vec4 v) { return uvec2(finite_halves(v.x, v.y), finite_halves(v.z, v.w)); }
