// Attention over a share of the positions, from a cache of kind A; B may be kStoring or kGeneral. For the scores, two
// threads take a position. For the sums, a thread takes four features of some of the positions. Scores, weights and
// sums are vectors with a number for each of the workgroup's four rows.
SHARED vec4 row_quads[kLargestHead];  // each row's query, and at the end each thread's sums
SHARED vec4 position_weights[kAttendPositions];
SHARED vec4 position_totals[kAttendPositions];       // of the weights at each place of the runs
SHARED uvec2 own_quads[2][kLargestStoringHead / 4];  // the key and the value that are not in the cache yet

KERNEL(attend, Attend, kAttendThreads)
#include "sources.inl"
#include "spans.inl"

/// Up to kAttendPositions, in two pages.
struct Run {
  Address first_keys;
  Address last_keys;
  uint first;
  uint count;
};

/// Quads of the cache. Decoding waits for memory most of its time, so all these are loaded at once.
struct Loaded {
  uvec4 quads[16];
};

FN uint loads() {
  if (B == kStoring) return HAS_MANY_REGISTERS ? 16 : 8;
  return A == kFloatCache || B == kGeneral ? 8 : 16;
}

FN uint octets() { return p.heads.padded_size / 8; }
/// Threads that take the same features of the values.
FN uint slices() { return THREADS / 2 / octets(); }
FN uint value_quad() { return min(THREAD / 2 / slices(), octets() - 1) * 2 + THREAD % 2; }
FN uint value_place(uint turn) { return turn * slices() + THREAD / 2 % slices(); }

FN Run run_at(Span span, uint first, uint end) {
  Run run;
  run.first = first;
  run.count = min(kAttendPositions, end - min(first, end));
  run.first_keys = cached_head(p.heads, A, span.table, min(first, end - 1), WORKGROUP.y);
  run.last_keys = cached_head(p.heads, A, span.table, min(first + kPagePositions, end - 1), WORKGROUP.y);
  return run;
}

FN uvec4 load_quad(Address head, uint position, uint quad) {
  const uint at = cached_quad(position, quad);
  if (A == kFloatCache) return QUADS(head)[at];
  return uvec4(A == kHalfCache ? PAIRS(head)[at] : uvec2(WORDS(head)[at], WORDS(head)[cached_scale(position)]),
               uvec2(0u));
}

FN Address keys_at(Run run, uint place) { return place < kPagePositions ? run.first_keys : run.last_keys; }

FN vec4 decoded(uvec4 words) {
  if (A == kFloatCache) return uintBitsToFloat(words);
  if (A == kHalfCache) return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
  return from_bytes(words.x) * uintBitsToFloat(words.y);
}

FN Loaded load_keys(Run run, uint start) {
  Loaded keys;
  UNROLL for (uint i = 0; i < 16; ++i) {
    keys.quads[i] = uvec4(0u);
    if (i < loads() && start + i < octets() && THREAD / 2 < run.count)
      keys.quads[i] = load_quad(keys_at(run, THREAD / 2), THREAD / 2, 2 * (start + i) + THREAD % 2);
  }
  return keys;
}

FN Loaded load_values(Run run, uint start) {
  const uint after_keys = p.heads.first_value_head * cached_head_bytes(A, p.heads.padded_size);
  Loaded values;
  UNROLL for (uint i = 0; i < 16; ++i) {
    const uint place = value_place(start + i);
    values.quads[i] = uvec4(0u);
    if (i < loads() && place < run.count)
      values.quads[i] = load_quad(keys_at(run, place) + after_keys, place, value_quad());
  }
  return values;
}

FN vec4 key_products(Span span, Run run, Loaded keys) {
  vec4 sums = vec4(0.0f);
  for (uint start = 0; start < octets(); start += loads()) {
    if (start > 0) keys = load_keys(run, start);
    if (B == kStoring && run.first + THREAD / 2 == span.position) {
      UNROLL for (uint i = 0; i < 16; ++i) {
        if (i < loads()) keys.quads[i] = uvec4(own_quads[0][2 * (start + i) + THREAD % 2], uvec2(0u));
      }
    }
    UNROLL for (uint i = 0; i < 16; ++i) {
      if (i >= loads() || (i % 2 == 0 && start + i >= octets())) break;
      const uint quad = 2 * (start + i) + THREAD % 2;
      const vec4 key = decoded(keys.quads[i]);
      UNROLL for (uint r = 0; r < kAttendRows; ++r) {
        const vec4 query = row_quads[quad * kAttendRows + r];
        sums[r] = plus_dot(query, key, sums[r]);
      }
    }
  }
  return sums + subgroupShuffleXor(sums, 1);
}

FN float with_relative_bias(Span span, uint row, uint position, float score) {
  if (B != kGeneral || p.relative.weights == 0) return score;
  const uint own = position_of(span, row);
  const uint rank = own - position < p.relative.extent ? p.relative.rank : 0;
  for (uint i = 0; i < rank; ++i)
    score += FLOATS(p.relative.weights)[head_of(span, row) * rank + i] *
             FLOATS(p.relative.table)[(own - position) * rank + i];
  return score * (1.0f + p.relative.growth * log(max(1.0f, float(own + 1) / p.relative.steady_length)));
}

struct Sums {
  vec4 of[4];  ///< by feature
};

FN Sums add_values(Sums sums, Span span, Run run, Loaded values) {
  const uint own = B == kStoring ? span.position - run.first : kAttendPositions;
  for (uint start = 0; start * slices() < run.count; start += loads()) {
    if (start > 0) values = load_values(run, start);
    UNROLL for (uint i = 0; i < 16; ++i) {
      const uint place = value_place(start + i);
      if (i < loads() && place < min(run.count, own)) {
        const vec4 value = decoded(values.quads[i]);
        UNROLL for (uint j = 0; j < 4; ++j) sums.of[j] = fma(position_weights[place], vec4(value[j]), sums.of[j]);
      }
    }
  }
  if (own < run.count && own % slices() == value_place(0)) {  // by the thread that would have loaded it
    const vec4 value = decoded(uvec4(own_quads[1][value_quad()], uvec2(0u)));
    UNROLL for (uint j = 0; j < 4; ++j) sums.of[j] =
        fma(position_weights[own % kAttendPositions], vec4(value[j]), sums.of[j]);
  }
  return sums;
}

/// A team takes a row's query. If it is storing, the next two take the key and the value.
FN void take_own_heads(Span span, uint first_row) {
  const uint team = THREAD / LANES;
  const uint quads = team < kAttendRows + (B == kStoring ? 2 : 0) ? 2 * octets() : 0;
  const uint query = head_of(span, first_row + min(team, kAttendRows - 1));
  if (B != kStoring) {
    for (uint quad = THREAD % LANES; quad < quads; quad += LANES)
      row_quads[quad * kAttendRows + team] = uintBitsToFloat(QUADS(p.queries)[query * quads + quad]);
    return;
  }
  const uint cached = team % 2 * p.heads.key_heads + WORKGROUP.y;
  const Source source =
      source_of(span.first_token, team < kAttendRows ? query % p.heads.query_heads : p.heads.query_heads + cached);
  for (uint quad = THREAD % LANES; quad < quads; quad += LANES) {
    const vec4 v = source_quad(source, quad);
    if (team < kAttendRows) row_quads[quad * kAttendRows + team] = v;
    if (team >= kAttendRows) own_quads[team % 2][quad] = cached_halves(v);
    if (team >= kAttendRows && first_row == 0 && WORKGROUP.z == 0)
      PAIRS(cached_head(p.heads, A, span.table, span.position, cached))
    [cached_quad(span.position, quad)] = cached_halves(v);
  }
}

/// Where a row's partial result starts.
FN uint partial_of(Span span, uint row) {
  return (head_of(span, row) * p.splits + WORKGROUP.z) * (p.heads.padded_size + kPartialExtras);
}

FN void write_partial(Span span, uint first_row, uint place, vec4 numbers) {
  UNROLL for (uint r = 0; r < kAttendRows; ++r) {
    if (first_row + r < span.rows) FLOATS(p.partials)[partial_of(span, first_row + r) + place] = numbers[r];
  }
}

FN void finish(Span span, uint first_row, Sums sums, vec4 peak) {
  const vec4 total = reduce(THREAD % 2 == 0 ? position_totals[THREAD / 2] : vec4(0.0f), true, THREADS);
  UNROLL for (uint j = 0; j < 4; ++j) row_quads[4 * THREAD + j] = sums.of[j];
  barrier();
  for (uint i = THREAD; i < p.heads.padded_size; i += THREADS) {
    vec4 sum = vec4(0.0f);
    for (uint slice = 0; slice < slices(); ++slice) sum += row_quads[(i / 8 * slices() + slice) * 8 + i % 8];
    if (p.partials != 0) write_partial(span, first_row, i, sum);
    UNROLL for (uint r = 0; r < kAttendRows; ++r) {
      const uint row = first_row + r;
      if (p.partials == 0 && row < span.rows && i < p.heads.size)
        FLOATS(p.outputs)[head_of(span, row) * p.heads.size + i] = sum[r] * inverse_total(span, row, peak[r], total[r]);
    }
  }
  if (p.partials != 0 && THREAD < 2)
    write_partial(span, first_row, p.heads.padded_size + THREAD, THREAD == 0 ? peak : total);
}

FN void main() {
  const Span span = own_span();
  const uint first_row = place_in_span() * kAttendRows;
  const uvec2 range = seen_positions(span, first_row, kAttendRows, B == kGeneral);
  const uint skipped = (WORKGROUP.z + p.splits - range.x / kAttendPositions % p.splits) % p.splits;
  Run run = run_at(span, range.x + skipped * kAttendPositions, range.y);
  if (B != kStoring) await_input();
  if (B != kStoring && first_row >= span.rows) return;
  Loaded keys = load_keys(run, 0);
  Loaded values = load_values(run, 0);
  if (B == kStoring) await_input();
  take_own_heads(span, first_row);
  if (THREAD % 2 == 0) position_totals[THREAD / 2] = vec4(0.0f);
  barrier();

  vec4 peak = vec4(kLowest);
  Sums sums;
  UNROLL for (uint j = 0; j < 4; ++j) sums.of[j] = vec4(0.0f);  // NOLINT(modernize-loop-convert): not in GLSL
  while (run.count > 0) {
    vec4 scores = key_products(span, run, keys);
    const uint position = run.first + THREAD / 2;
    UNROLL for (uint r = 0; r < kAttendRows; ++r) {
      const uint own = position_of(span, first_row + r);
      scores[r] = (B == kGeneral ? sees(own, position) : sees_earlier(own, position))
                      ? with_relative_bias(span, first_row + r, position, score_of(scores[r]))
                      : kUnseen;
    }
    const vec4 higher = max(peak, reduce(scores, false, THREADS));
    vec4 fading;
    vec4 weights;
    UNROLL for (uint r = 0; r < kAttendRows; ++r) {
      fading[r] = exp(peak[r] - higher[r]);
      weights[r] = exp(scores[r] - higher[r]);
    }
    peak = higher;
    if (THREAD % 2 == 0) position_totals[THREAD / 2] = position_totals[THREAD / 2] * fading + weights;
    UNROLL for (uint j = 0; j < 4; ++j) sums.of[j] = sums.of[j] * fading;  // NOLINT(modernize-loop-convert)
    if (THREAD % 2 == 0) position_weights[THREAD / 2] = weights;
    barrier();
    sums = add_values(sums, span, run, values);
    if (run.first + p.splits * kAttendPositions >= range.y) break;
    run = run_at(span, run.first + p.splits * kAttendPositions, range.y);
    keys = load_keys(run, 0);
    values = load_values(run, 0);
  }
  finish(span, first_row, sums, peak);
}

END_KERNEL
