// Attention over a share of the positions, from a cache of kind A. A vec4 holds a number for each of the workgroup's
// four rows. For the scores a thread takes a position; for the sums, eight features of some of the positions.
SHARED vec4 row_features[kLargestHead];  // the queries, and at the end each thread's sums
SHARED vec4 position_weights[kAttendPositions];

KERNEL(attend, Attend, kAttendPositions)
#include "spans.inl"

FN Octet cached_octet(Address head, uint position, uint o) {
  const uint slot = position % kPagePositions;
  if (A == kHalfCache) return from_halves(QUADS(head)[o * kPagePositions + slot]);
  Octet v;
  if (A == kFloatCache) {
    v.low = uintBitsToFloat(QUADS(head)[2 * o * kPagePositions + slot]);
    v.high = uintBitsToFloat(QUADS(head)[(2 * o + 1) * kPagePositions + slot]);
  } else {
    const uvec2 codes = PAIRS(head)[o * kPagePositions + slot];
    const float scale = FLOATS(head)[p.heads.padded_size / 4 * kPagePositions + slot];
    v.low = from_bytes(codes.x) * scale;
    v.high = from_bytes(codes.y) * scale;
  }
  return v;
}

/// kLowest for a row that does not see the position.
FN vec4 scores_at(Span span, uint first_row, uint position) {
  const Address head = cached_head(p.heads, A, span.table, position, WORKGROUP.y);
  vec4 scores = vec4(0.0f);
  for (uint o = 0; o < p.heads.padded_size / 8; o += 2) {
    const Octet first = cached_octet(head, position, o);
    const Octet second = cached_octet(head, position, o + 1);
    UNROLL for (uint i = 0; i < 8; ++i) {
      scores += row_features[8 * o + i] * element(first, i) + row_features[8 * o + 8 + i] * element(second, i);
    }
  }
  UNROLL for (uint r = 0; r < kAttendRows; ++r) {
    const float score = p.softcap == 0.0f ? scores[r] * p.scale : p.softcap * squashed(scores[r] * p.scale / p.softcap);
    scores[r] = sees(position_of(span, first_row + r), position) ? score : kLowest;
  }
  return scores;
}

FN void write_partial(Span span, uint first_row, uint place, vec4 numbers) {
  UNROLL for (uint r = 0; r < kAttendRows; ++r) {
    if (first_row + r < span.rows) FLOATS(p.partials)[partial_of(span, first_row + r) + place] = numbers[r];
  }
}

FN void main() {
  await_input();
  const Span span = own_span();
  const uint first_row = WORKGROUP.x % p.workgroups_per_span * kAttendRows;
  if (first_row >= span.rows) return;
  const uint size = p.heads.padded_size;
  for (uint i = THREAD; i < size; i += THREADS) {
    vec4 features;
    UNROLL for (uint r = 0; r < kAttendRows; ++r) features[r] =
        FLOATS(p.queries)[head_of(span, first_row + r) * size + i];
    row_features[i] = features;
  }
  barrier();

  const uint slices = THREADS / (size / 8);  // threads for the same features
  const uint own_octet = THREAD / slices;
  const uvec2 range = own_positions(span, first_row, kAttendRows);
  vec4 peak = vec4(kLowest);
  vec4 total = vec4(0.0f);
  vec4 sums[8];
  UNROLL for (uint i = 0; i < 8; ++i) sums[i] = vec4(0.0f);  // NOLINT(modernize-loop-convert): not in GLSL
  for (uint first = range.x; first < range.y; first += kAttendPositions) {
    vec4 scores = vec4(kLowest);
    if (first + THREAD < range.y) scores = scores_at(span, first_row, first + THREAD);
    const vec4 higher = max(peak, reduce(scores, false, THREADS));
    vec4 fading;
    vec4 weights;
    UNROLL for (uint r = 0; r < kAttendRows; ++r) {
      fading[r] = exp(peak[r] - higher[r]);
      weights[r] = scores[r] == kLowest ? 0.0f : exp(scores[r] - higher[r]);
    }
    peak = higher;
    total = total * fading + weights;
    UNROLL for (uint i = 0; i < 8; ++i) sums[i] = sums[i] * fading;  // NOLINT(modernize-loop-convert)
    position_weights[THREAD] = weights;
    barrier();
    const uint end = own_octet < size / 8 ? min(range.y, first + kAttendPositions) : 0;
    for (uint position = first + THREAD % slices; position < end; position += slices) {
      const Address head = cached_head(p.heads, A, span.table, position, p.heads.key_heads + WORKGROUP.y);
      const Octet values = cached_octet(head, position, own_octet);
      UNROLL for (uint i = 0; i < 8; ++i) sums[i] += position_weights[position - first] * element(values, i);
    }
  }

  total = reduce(total, true, THREADS);
  UNROLL for (uint i = 0; i < 8; ++i) row_features[i * THREADS + THREAD] = sums[i];
  barrier();
  for (uint i = THREAD; i < size; i += THREADS) {
    vec4 sum = vec4(0.0f);
    for (uint slice = 0; slice < slices; ++slice) sum += row_features[i % 8 * THREADS + i / 8 * slices + slice];
    write_partial(span, first_row, i, sum);
  }
  if (THREAD < 2) write_partial(span, first_row, size + THREAD, THREAD == 0 ? peak : total);
}

END_KERNEL
