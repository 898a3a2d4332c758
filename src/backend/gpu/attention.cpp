// Planning attention: the cache's layout, and how the positions are split to fill the device.
#include <algorithm>

#include "backend/gpu/planner.h"
#include "base/memory.h"

namespace infer::gpu {
namespace {

constexpr size_t kMostSplits = 64;
/// Workgroups for each multiprocessor, below which splitting pays.
constexpr size_t kBusy = 2;
/// Attention takes about this many times as long as a product of as many multiply-adds.
constexpr double kWorkOfAttention = 4;

void add_cos_sin(const Rope& rope, const Step& step, Sources& sources) {
  sources.cos_sin = step.cos_sin.at(rope.parameters.get());
  sources.pairs = rope.parameters->frequencies.size();
  sources.are_neighbours = rope.parameters->neighbours;
}

/// Of `attend`, for one token and one split.
size_t token_workgroups(const Heads& heads) {
  return divide_up(heads.query_heads / heads.key_heads, kAttendRows) * heads.key_heads;
}

/// Whether `attend` can do the work of `store`, which saves a launch.
bool may_store(const Heads& heads, uint cache, bool stores) {
  return cache == kHalfCache && stores && heads.first_value_head != 0 && heads.padded_size <= kLargestStoringHead;
}

/// Among the variants of `attend`, the choice changes no bits.
Variant variant_for(const Heads& heads, uint cache, bool stores, const StepShape& shape, const Traits& traits) {
  if (cache == kHalfCache && !shape.decodes) {
    if (traits.matrices == Traits::Matrices::tensor_cores &&
        (heads.size == 64 || heads.size == 128 || heads.size == 256))
      return {Kernel::flash, cache, heads.size};
    if (traits.matrices == Traits::Matrices::cooperative && heads.size % 32 == 0 && heads.size <= 128)
      return {Kernel::cooperative_flash, cache, heads.size};
    if (traits.matrices == Traits::Matrices::simdgroup && heads.size % 16 == 0 && heads.size <= 256)
      return {Kernel::simdgroup_flash, cache, heads.size};
  }
  // Storing needs a multiprocessor for each workgroup.
  const size_t workgroups = shape.spans * token_workgroups(heads);
  const bool is_storing =
      shape.longest_span == 1 && workgroups <= traits.multiprocessors && may_store(heads, cache, stores);
  return {Kernel::attend, cache, is_storing ? kStoring : 0};
}

/// So many that one token fills the device. It is the same in every step, since it decides the order of the sums.
size_t decode_splits(const Heads& heads, size_t window, bool is_storing, const Traits& traits) {
  const size_t most = window == 0 ? kMostSplits : std::min(kMostSplits, divide_up(window, kAttendPositions));
  return std::clamp<size_t>((is_storing ? 1 : kBusy) * traits.multiprocessors / token_workgroups(heads), 1, most);
}

/// In as many launches as keep each within a submission.
void add_attending(Variant variant, Attend attend, const StepShape& shape, const Traits& traits,
                   std::vector<Launch>& launches) {
  const size_t seen =
      attend.window == 0 ? shape.depth : std::min<size_t>(shape.depth, attend.window + kAttendPositions);
  const double rows = variant.kernel == Kernel::attend ? kAttendRows : kFlashRows / kMatrixSpeedup;
  const double work = kWorkOfAttention * rows * seen * 2 * attend.heads.size * attend.heads.key_heads;
  const size_t all = shape.spans * attend.workgroups_per_span;
  const size_t most = std::max(1.0, traits.submission_work / work);
  for (; attend.first_workgroup < all; attend.first_workgroup += std::min(all, most)) {
    const size_t count = std::min(all - attend.first_workgroup, most);
    launches.push_back({variant, {count, attend.heads.key_heads, attend.splits}, attend});
    launches.back().work = work * count;
  }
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

void Planner::need_partials(size_t splits, size_t query_heads, size_t padded_size) {
  const size_t count = std::max(options_.most_tokens, splits * std::min(options_.most_tokens, kLargestDecodeStep));
  need(partials, count * query_heads * (padded_size + kPartialExtras) * sizeof(float));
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
  const size_t most_splits = decode_splits(known, op.window, may_store(known, cache, stores), traits_);
  need(queries, options_.most_tokens * known.query_heads * known.padded_size * sizeof(float));
  need_partials(most_splits, known.query_heads, known.padded_size);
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

  return [this, &op, cache, known, stores, most_splits, rope, gains, relative, sinks = constants_.add(op.sinks)](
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
    const size_t parts = variant.kernel == Kernel::flash ? heads.size / flash_features(heads.size) : 1;
    const size_t per_span = divide_up(span_rows, is_flash ? kFlashRows : kAttendRows) * parts;
    // Splits that would be empty are left out, which changes no sum.
    const size_t splits = shape.decodes ? std::min(most_splits, divide_up(shape.depth, kAttendPositions)) : 1;
    const bool merges = (shape.decodes && most_splits > 1) || cache == kByteCache;  // whose transform `merge` undoes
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
    add_attending(variant, attend, shape, traits_, launches);
    if (merges) launches.push_back({{Kernel::merge, cache}, {heads.query_heads, shape.tokens}, attend});
  };
}

}  // namespace infer::gpu
