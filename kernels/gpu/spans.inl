// How the kernels of an Attend divide their work. Workgroups go by span and its rows, by key head, and by split.

struct Span {
  uint first_token;
  uint position;  ///< of that token
  uint table;
  uint rows;
};

FN uint queries_per_key() { return p.heads.query_heads / p.heads.key_heads; }

FN uint own_workgroup() { return p.first_workgroup + WORKGROUP.x; }
FN uint place_in_span() { return own_workgroup() % p.workgroups_per_span; }
FN uvec4 own_entry() { return QUADS(p.spans)[own_workgroup() / p.workgroups_per_span]; }

FN Span own_span() {
  const uvec4 tokens = own_entry();
  Span span;
  span.first_token = tokens.x;
  span.position = WORDS(p.heads.positions)[tokens.x];
  span.table = WORDS(p.heads.tables)[tokens.x];
  span.rows = tokens.y * queries_per_key();
  return span;
}

// A row past the span's end stands for its last.
FN uint position_of(Span span, uint row) { return span.position + min(row, span.rows - 1) / queries_per_key(); }

/// Among the heads of all tokens.
FN uint head_of(Span span, uint row) {
  const uint within = min(row, span.rows - 1);
  return (span.first_token + within / queries_per_key()) * p.heads.query_heads + WORKGROUP.y * queries_per_key() +
         within % queries_per_key();
}

FN float score_of(float product) {
  return p.softcap == 0.0f ? product * p.scale : p.softcap * squashed(product * p.scale / p.softcap);
}

FN uint last_seen(uint own) { return p.lookahead == 0 ? own : max(own, min(own + p.lookahead, own_entry().z)); }

FN bool sees_earlier(uint own, uint other) { return other <= own && (p.window == 0 || own - other < p.window); }

FN bool sees(uint own, uint other) { return other <= last_seen(own) && (p.window == 0 || own < other + p.window); }

/// The start of the first run that some rows see, and the end of what they see. Runs lie at fixed positions, and one
/// that a row does not see leaves its sums as they are. So its result does not depend on the other rows.
FN uvec2 seen_positions(Span span, uint first_row, uint rows, bool may_look_ahead) {
  const uint earliest = position_of(span, first_row);
  const uint latest = position_of(span, first_row + rows - 1);
  const uint first = p.window != 0 && earliest >= p.window ? earliest + 1 - p.window : 0;
  return uvec2(first - first % kAttendPositions, (may_look_ahead ? last_seen(latest) : latest) + 1);
}

/// What a row's weighted sum is multiplied by, if there is no `merge`.
FN float inverse_total(Span span, uint row, float peak, float total) {
  if (p.sinks != 0) total += exp(min(sink_of(p, head_of(span, row)) - peak, 80.0f));
  return 1.0f / total;
}
