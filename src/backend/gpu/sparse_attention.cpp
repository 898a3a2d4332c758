// Planning indexers and sparse attention, whose caches hold a row for each head and group of positions.
#include "backend/gpu/planner.h"
#include "base/error.h"

namespace infer::gpu {
namespace {

/// The scores that an indexer holds at once. It takes as many tokens at a time as fit.
constexpr size_t kMostRanks = size_t{1} << 22;
constexpr size_t kMostShares = 16;

}  // namespace

/// Without the address of the pages.
CachedRows Planner::add_rows(PageKind kind, uint cache, size_t heads, size_t size, size_t group) {
  const auto padded_size = static_cast<uint>(round_up(size, 16));
  return {.offset = add_to_page(kind, heads * groups_in_page(group) * cached_row_bytes(cache, padded_size)),
          .padded_size = padded_size,
          .group = static_cast<uint>(group)};
}

Launch Planner::keeping(uint cache, const CachedRows& rows, Value heads, size_t size, const Step& step) const {
  return {{Kernel::keep_rows, cache},
          {width(heads) / size, step.shape.tokens},
          KeepRows{rows, step.positions, step.tables, address(heads), static_cast<uint>(size)}};
}

Stage Planner::plan(const Indexer& op) {
  const uint cache = cache_number(options_.index_cache());
  need(partials, kMostRanks * sizeof(uint));
  return [this, &op, cache, keys = add_rows(kFullPages, cache, 1, width(op.keys), op.group)](
             const Step& step, std::vector<Launch>& launches) {
    const size_t groups = divide_up(step.shape.depth, op.group);
    if (groups > kMostRanks) throw Error("an indexer on a GPU takes at most {} positions", kMostRanks * op.group);
    Index all = {.keys = keys,
                 .positions = step.positions,
                 .tables = step.tables,
                 .queries = address(op.queries),
                 .weights = address(op.weights),
                 .ranks = address(partials),
                 .outputs = address(op.output),
                 .heads = width(op.queries) / width(op.keys),
                 .size = width(op.keys),
                 .count = static_cast<uint>(op.count),
                 .most_groups = static_cast<uint>(groups)};
    all.keys.pages = step.pages;
    launches.push_back(keeping(cache, all.keys, op.keys, all.size, step));
    for (; all.first_token < step.shape.tokens; all.first_token += kMostRanks / groups) {
      const size_t tokens = std::min(kMostRanks / groups, step.shape.tokens - all.first_token);
      if (groups > op.count) {
        launches.push_back({{Kernel::index_scores, cache}, {divide_up(groups, kIndexThreads), tokens}, all});
        launches.back().work = 1.0 * groups * tokens * width(op.queries);
      }
      launches.push_back({{Kernel::index_top}, {tokens}, all});
    }
  };
}

Stage Planner::plan(const SparseAttention& op) {
  const uint cache = cache_number(options_.cache);
  const auto size = static_cast<uint>(op.head_size);
  AttendRows known = {.query_heads = width(op.queries) / size,
                      .key_heads = width(op.keys) / size,
                      .first_value_head = op.values == op.keys ? 0 : width(op.keys) / size,
                      .size = size,
                      .group = static_cast<uint>(op.group),
                      .most_chosen = op.chosen ? width(*op.chosen) : 0,
                      .window = static_cast<uint>(op.window),
                      .scale = op.scale};
  known.rows = add_rows(op.page_kind(), cache, op.cached_parts() * known.key_heads, size, 1);
  if (op.summaries) known.summaries = add_rows(kFullPages, cache, known.key_heads, size, op.group);
  const size_t workgroups = known.key_heads * divide_up(known.query_heads / known.key_heads, kAttendRows);
  const size_t decode_shares = std::clamp<size_t>(traits_.multiprocessors / workgroups, 1, kMostShares);
  need_partials(decode_shares, known.query_heads, known.rows.padded_size);

  return [this, &op, cache, known, workgroups, decode_shares, sinks = constants_.add(op.sinks)](
             const Step& step, std::vector<Launch>& launches) {
    AttendRows all = known;
    all.rows.pages = op.summaries ? step.window_pages : step.pages;
    all.summaries.pages = step.pages;
    all.positions = step.positions;
    all.tables = step.tables;
    all.queries = address(op.queries);
    all.chosen = address(op.chosen);
    all.partials = address(partials);
    CachedRows values = all.rows;
    values.offset += all.first_value_head * kPagePositions * cached_row_bytes(cache, values.padded_size);
    launches.push_back(keeping(cache, all.rows, op.keys, all.size, step));
    if (op.values != op.keys) launches.push_back(keeping(cache, values, op.values, all.size, step));
    if (op.summaries) launches.push_back(keeping(cache, all.summaries, *op.summaries, all.size, step));

    const size_t tokens = step.shape.tokens;
    const size_t shares = step.shape.decodes ? decode_shares : 1;
    launches.push_back({{Kernel::attend_rows, cache}, {workgroups, tokens, shares}, all});
    const size_t listed =
        op.chosen ? std::min(step.shape.depth, all.most_chosen * op.group) : step.shape.depth / op.group;
    launches.back().work = kWorkOfReading * tokens * all.query_heads * all.size * (listed + op.window);
    launches.push_back(
        {{Kernel::merge, cache},
         {all.query_heads, tokens},
         Attend{.heads = {.query_heads = all.query_heads, .size = all.size, .padded_size = all.rows.padded_size},
                .partials = all.partials,
                .outputs = address(op.output),
                .sinks = sinks,
                .splits = static_cast<uint>(shares)}});
  };
}

}  // namespace infer::gpu
