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
constexpr size_t kBusy = 2;

void add_cos_sin(const Rope& rope, const Step& step, Sources& sources) {
  sources.cos_sin = step.cos_sin.at(rope.parameters.get());
  sources.pairs = rope.parameters->frequencies.size();
  sources.are_neighbours = rope.parameters->neighbours;
}

Variant variant_for(const Heads& heads, uint cache, bool stores, const StepShape& shape, const Traits& traits) {
  if (cache != kHalfCache) return {Kernel::attend, cache};
  const size_t span_rows = shape.longest_span * heads.query_heads / heads.key_heads;
  if (span_rows >= kFlashRows / 4) {
    if (traits.matrices == Traits::Matrices::tensor_cores &&
        (heads.size == 64 || heads.size == 128 || heads.size == 256))
      return {Kernel::flash, cache, heads.size};
    if (traits.matrices == Traits::Matrices::cooperative && heads.size % 32 == 0 && heads.size <= 128)
      return {Kernel::cooperative_flash, cache, heads.size};
  }
  // It saves a launch, but needs a multiprocessor for each workgroup.
  const bool has_room = shape.spans * divide_up(span_rows, kAttendRows) * heads.key_heads <= traits.multiprocessors;
  const bool is_storing = has_room && stores && heads.first_value_head != 0 && shape.longest_span == 1 &&
                          heads.padded_size <= kLargestStoringHead;
  return {Kernel::attend, cache, is_storing ? kStoring : 0};
}

Launch store_launch(uint cache, size_t tokens, const Store& store) {
  return {{Kernel::store, cache}, {divide_up(store.count, heads_stored(store.heads.padded_size)), tokens}, store};
}

}  // namespace

/// As the queries of an attention with no keys.
Stage Planner::plan(const Rope& op) {
  return [this, &op](const Step& step, std::vector<Launch>& launches) {
    const auto size = static_cast<uint>(op.head_size);
    const auto count = static_cast<uint>(graph_.width(op.input) / size);
    Store store = {.heads = {.query_heads = count, .key_heads = 1, .size = size, .padded_size = size},
                   .sources = {.queries = address(op.input)},
                   .outputs = address(op.output),
                   .count = count};
    add_cos_sin(op, step, store.sources);
    launches.push_back(store_launch(kFloatCache, step.shape.tokens, store));
  };
}

/// The value that a head is read from, after the ops that attention has taken over.
Value Planner::source_of(Value heads) const {
  if (const Rope* rope = fused<Rope>(heads)) heads = rope->input;
  const Norm* norm = fused<Norm>(heads);
  return norm != nullptr ? norm->input : heads;
}

Stage Planner::plan(const Attention& op) {
  const uint cache = cache_number(options_.cache);
  Heads known = {.query_heads = static_cast<uint>(graph_.width(op.queries) / op.head_size),
                 .key_heads = static_cast<uint>(graph_.width(op.keys) / op.head_size),
                 .size = static_cast<uint>(op.head_size),
                 .padded_size = static_cast<uint>(round_up(op.head_size, 16))};
  known.first_value_head = op.values == op.keys ? 0 : known.key_heads;
  const bool stores = !cached_keys_.contains(op.keys);
  if (stores)
    cached_keys_[op.keys] =
        add_to_page(op.page_kind(), op.cached_parts() * known.key_heads * cached_head_bytes(cache, known.padded_size));
  known.layer_offset = cached_keys_.at(op.keys);
  const size_t most_partials = std::max(options_.most_tokens, kLeastPartials);
  need(queries, options_.most_tokens * known.query_heads * known.padded_size * sizeof(float));
  need(partials, most_partials * known.query_heads * (known.padded_size + kPartialExtras) * sizeof(float));
  const Rope* rope = fused<Rope>(op.queries);
  Sources gains{};
  if (const Norm* norm = rope != nullptr ? fused<Norm>(rope->input) : nullptr) {
    gains = {.query_gain = constants_.add(norm->gain),
             .key_gain = constants_.add(fused<Norm>(fused<Rope>(op.keys)->input)->gain),
             .epsilon = norm->epsilon};
  }

  Relative relative{};
  if (const std::optional<RelativeBias>& bias = op.relative) {
    relative = {0,
                constants_.add(bias->table),
                static_cast<uint>(bias->rank()),
                static_cast<uint>(bias->extent),
                bias->growth,
                static_cast<float>(bias->steady_length)};
  }

  return [this, &op, cache, known, stores, most_partials, rope, gains, relative, sinks = constants_.add(op.sinks)](
             const Step& step, std::vector<Launch>& launches) {
    const StepShape& shape = step.shape;
    Heads heads = known;
    heads.positions = step.positions;
    heads.tables = step.tables;
    heads.pages = op.window == 0 ? step.pages : step.window_pages;
    Sources sources = gains;
    sources.queries = address(source_of(op.queries));
    sources.keys = address(source_of(op.keys));
    sources.values = address(op.values);
    if (rope != nullptr) add_cos_sin(*rope, step, sources);

    Variant variant = variant_for(heads, cache, stores, shape, traits_);
    const bool looks_ahead = op.lookahead != 0 && shape.longest_span > 1 && variant.kernel == Kernel::attend;
    if (op.relative || looks_ahead) variant = {Kernel::attend, cache, kGeneral};
    const bool is_flash = variant.kernel != Kernel::attend;
    if (variant.b != kStoring) {
      const uint count = heads.query_heads + (stores ? heads.key_heads + heads.first_value_head : 0);
      launches.push_back(store_launch(cache, shape.tokens, {heads, sources, address(queries), count}));
    }

    const size_t span_rows = shape.longest_span * heads.query_heads / heads.key_heads;
    const size_t per_span = is_flash ? divide_up(span_rows, kFlashRows) * (heads.size / flash_features(heads.size))
                                     : divide_up(span_rows, kAttendRows);
    const size_t runs = divide_up(op.window == 0 ? shape.depth : std::min(shape.depth, op.window), kAttendPositions);
    const size_t wanted =
        (variant.b == kStoring ? 1 : kBusy) * traits_.multiprocessors / (shape.spans * per_span * heads.key_heads);
    const size_t splits = std::max<size_t>(1, std::min({wanted, runs, kMostSplits, most_partials / shape.tokens}));
    const bool merges = splits > 1 || cache == kByteCache;  // whose transform `merge` undoes
    Attend attend = {.heads = heads,
                     .sources = sources,
                     .relative = relative,
                     .queries = address(queries),
                     .spans = step.spans,
                     .partials = merges ? address(partials) : 0,
                     .outputs = address(op.output),
                     .sinks = op.own_sinks ? address(op.own_sinks) : sinks,
                     .scale = op.scale,
                     .softcap = op.softcap,
                     .window = static_cast<uint>(op.window),
                     .splits = static_cast<uint>(splits),
                     .workgroups_per_span = static_cast<uint>(per_span),
                     .has_own_sinks = op.own_sinks.has_value(),
                     .lookahead = static_cast<uint>(op.lookahead)};
    if (op.relative) attend.relative.weights = address(op.relative->weights);
    launches.push_back({variant, {shape.spans * per_span, heads.key_heads, splits}, attend});
    if (merges) launches.push_back({{Kernel::merge, cache}, {heads.query_heads, shape.tokens}, attend});
  };
}

}  // namespace infer::gpu
