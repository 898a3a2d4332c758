// Sparse attention over a cache of kind A. A workgroup takes kAttendRows query heads of one token, and a share of the
// token's list. For the scores a thread takes an entry, and for the sums four features. `merge` joins the shares.
SHARED vec4 listed_queries[kLargestHead];  // by quad and head
SHARED vec4 entry_weights[kListThreads];
SHARED Address entry_values[kListThreads];

KERNEL(attend_rows, AttendRows, kListThreads)
#include "cached_rows.inl"

/// The rows of the chosen groups, and then the latest positions.
struct List {
  uint token;
  uint key_head;
  uint end;  ///< the position after the token's
  uint of_groups;
  uint count;
};

FN uint sharing() { return p.query_heads / p.key_heads; }
FN uint first_shared() { return WORKGROUP.x % divide_up(sharing(), kAttendRows) * kAttendRows; }
FN bool has_summaries() { return p.window != 0; }

FN List own_list() {
  List list;
  list.token = WORKGROUP.y;
  list.key_head = WORKGROUP.x / divide_up(sharing(), kAttendRows);
  list.end = WORDS(p.positions)[list.token] + 1;
  const uint groups = p.chosen == 0 ? list.end / p.group : min(list.end / p.group, p.most_chosen);
  list.of_groups = has_summaries() ? groups : groups * p.group;
  list.count = list.of_groups + (has_summaries() ? min(list.end, p.window) : list.end % p.group);
  return list;
}

/// Among the heads of all tokens. One past the last that shares the key head stands for that.
FN uint query_head(List list, uint r) {
  return list.token * p.query_heads + list.key_head * sharing() + min(first_shared() + r, sharing() - 1);
}

FN Address listed_row(List list, uint entry, uint head) {
  const uint table = WORDS(p.tables)[list.token];
  if (entry >= list.of_groups) return row_at(p.rows, table, head, list.end - (list.count - entry));
  const uint place = has_summaries() ? entry : entry / p.group;
  const uint number = p.chosen == 0 ? place : uint(FLOATS(p.chosen)[list.token * p.most_chosen + place]);
  return has_summaries() ? row_at(p.summaries, table, head, number)
                         : row_at(p.rows, table, head, number * p.group + entry % p.group);
}

FN vec4 scores_of(Address key) {
  vec4 scores = vec4(0.0f);
  for (uint quad = 0; quad < p.rows.padded_size / 4; ++quad) {
    const vec4 features = row_quad(key, p.rows.padded_size, quad);
    UNROLL for (uint r = 0; r < kAttendRows; ++r) scores[r] =
        plus_dot(features, listed_queries[quad * kAttendRows + r], scores[r]);
  }
  return scores * p.scale;
}

FN void main() {
  await_input();
  const List list = own_list();
  const uint padded_size = p.rows.padded_size;
  const bool has_features = 4 * THREAD < padded_size;
  for (uint r = 0; r < kAttendRows; ++r) {
    listed_queries[THREAD * kAttendRows + r] =
        in_other_basis(quad_of(p.queries, query_head(list, r), p.size, 4 * THREAD), padded_size);
  }
  barrier();

  vec4 peak = vec4(kLowest);
  vec4 total = vec4(0.0f);
  vec4 sums[kAttendRows];
  UNROLL for (uint r = 0; r < kAttendRows; ++r) sums[r] = vec4(0.0f);  // NOLINT(modernize-loop-convert): not in GLSL
  for (uint first = WORKGROUP.z * THREADS; first < list.count; first += WORKGROUPS.z * THREADS) {
    const bool has_entry = first + THREAD < list.count;
    vec4 weights = has_entry ? scores_of(listed_row(list, first + THREAD, list.key_head)) : vec4(kUnseen);
    const vec4 higher = max(peak, reduce(weights, false, THREADS));
    UNROLL for (uint r = 0; r < kAttendRows; ++r) {
      const float fading = exp(peak[r] - higher[r]);
      weights[r] = exp(weights[r] - higher[r]);
      total[r] = total[r] * fading + weights[r];
      sums[r] = sums[r] * fading;
    }
    peak = higher;
    entry_weights[THREAD] = weights;
    if (has_entry) entry_values[THREAD] = listed_row(list, first + THREAD, p.first_value_head + list.key_head);
    barrier();
    for (uint i = 0; has_features && i < min(THREADS, list.count - first); ++i) {
      const vec4 value = row_quad(entry_values[i], padded_size, THREAD);
      UNROLL for (uint r = 0; r < kAttendRows; ++r) sums[r] = fma(value, vec4(entry_weights[i][r]), sums[r]);
    }
  }
  total = reduce(total, true, THREADS);
  UNROLL for (uint r = 0; r < kAttendRows; ++r) {
    if (first_shared() + r >= sharing()) break;
    const uint at = (query_head(list, r) * WORKGROUPS.z + WORKGROUP.z) * (padded_size + kPartialExtras) / 4;
    if (has_features) QUADS(p.partials)[at + THREAD] = floatBitsToUint(sums[r]);
    if (THREAD == 0) QUADS(p.partials)[at + padded_size / 4] = floatBitsToUint(vec4(peak[r], total[r], 0.0f, 0.0f));
  }
}

END_KERNEL
