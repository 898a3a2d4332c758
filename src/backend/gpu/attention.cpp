// Planning attention: the cache's layout, and how the positions are split to fill the device.
#include <algorithm>

#include "backend/gpu/planner.h"
#include "base/memory.h"

namespace infer::gpu {
namespace {

constexpr size_t kMostSplits = 64;
/// There is room for the partial results of this many tokens, times their splits, or of a full step.
constexpr size_t kLeastPartials = 256;
/// Workgroups for each multiprocessor, below which splitting pays.
constexpr size_t kBusy = 4;

uint cache_number(CacheEncoding cache) {
  return cache == CacheEncoding::q8 ? kByteCache : cache == CacheEncoding::f16 ? kHalfCache : kFloatCache;
}

void add_turns(const Rope& rope, const Step& step, Store& store) {
  store.turns = step.turns.at(rope.rotation.get());
  store.pairs = rope.rotation->frequencies.size();
  store.are_neighbours = rope.rotation->neighbours;
}

}  // namespace

/// As the queries of an attention with no keys.
Stage Planner::plan(const Rope& op) {
  return [this, &op](const Step& step, std::vector<Launch>& launches) {
    const auto size = static_cast<uint>(op.head_size);
    const auto count = static_cast<uint>(graph_.width(op.input) / size);
    Store store = {.heads = {.query_heads = count, .key_heads = 1, .size = size, .padded_size = size},
                   .queries = address(op.input),
                   .outputs = address(op.output)};
    add_turns(op, step, store);
    launches.push_back({{Kernel::store, kFloatCache}, {count, step.shape.tokens}, store});
  };
}

Stage Planner::plan(const Attention& op) {
  const uint cache = cache_number(options_.cache);
  Heads known = {.query_heads = static_cast<uint>(graph_.width(op.queries) / op.head_size),
                 .key_heads = static_cast<uint>(graph_.width(op.keys) / op.head_size),
                 .size = static_cast<uint>(op.head_size),
                 .padded_size = static_cast<uint>(round_up(op.head_size, 16))};
  const bool stores = !cached_keys_.contains(op.keys);
  if (stores)
    cached_keys_[op.keys] =
        add_to_page(op.page_kind(), 2 * known.key_heads * cached_head_bytes(cache, known.padded_size));
  known.layer_offset = cached_keys_.at(op.keys);
  const size_t most_partials = std::max(options_.most_tokens, kLeastPartials);
  need(queries, options_.most_tokens * known.query_heads * known.padded_size * sizeof(float));
  need(partials, most_partials * known.query_heads * (known.padded_size + kPartialExtras) * sizeof(float));

  return [this, &op, cache, known, stores, most_partials, sinks = constants_.add(op.sinks)](
             const Step& step, std::vector<Launch>& launches) {
    const StepShape& shape = step.shape;
    Heads heads = known;
    heads.positions = step.positions;
    heads.tables = step.tables;
    heads.pages = op.window == 0 ? step.pages : step.window_pages;
    Store store = {heads, address(op.queries), address(op.keys), address(op.values), address(queries)};
    if (const Rope* rope = fused<Rope>(op.queries)) {
      store.queries = address(rope->input);
      store.keys = address(fused<Rope>(op.keys)->input);
      add_turns(*rope, step, store);
    }
    launches.push_back(
        {{Kernel::store, cache}, {heads.query_heads + (stores ? 2 * heads.key_heads : 0), shape.tokens}, store});

    const size_t span_rows = shape.longest_span * heads.query_heads / heads.key_heads;
    const bool is_flash = traits_.matrices == Traits::Matrices::tensor_cores && cache == kHalfCache &&
                          op.softcap == 0 && (heads.size == 64 || heads.size == 128) &&
                          shape.longest_span >= kSpanTokens / 2;
    const size_t per_span = divide_up(span_rows, is_flash ? kFlashRows : kAttendRows);
    const size_t runs = divide_up(op.window == 0 ? shape.depth : std::min(shape.depth, op.window), kAttendPositions);
    const size_t wanted = divide_up(kBusy * traits_.multiprocessors, shape.spans * per_span * heads.key_heads);
    const size_t splits = std::min({wanted, runs, kMostSplits, most_partials / shape.tokens});
    const Attend attend = {.heads = heads,
                           .queries = address(queries),
                           .spans = step.spans,
                           .partials = address(partials),
                           .outputs = address(op.output),
                           .sinks = sinks,
                           .scale = op.scale,
                           .softcap = op.softcap,
                           .window = static_cast<uint>(op.window),
                           .splits = static_cast<uint>(splits),
                           .workgroups_per_span = static_cast<uint>(per_span)};
    launches.push_back({is_flash ? Variant{Kernel::flash, cache, heads.size} : Variant{Kernel::attend, cache},
                        {shape.spans * per_span, heads.key_heads, splits},
                        attend});
    launches.push_back({{Kernel::merge, cache}, {heads.query_heads, shape.tokens}, attend});
  };
}

}  // namespace infer::gpu
