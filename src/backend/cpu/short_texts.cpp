#include "backend/cpu/short_texts.h"

#include <algorithm>

namespace infer::cpu {

ShortTexts::ShortTexts(const Attention& op, Context& context) : op_(op), context_(context) {
  const auto shares_keys = [&](const Graph::Node& node) {
    const auto* other = std::get_if<Attention>(&node.op);
    return other != nullptr && other->output != op.output && other->keys == op.keys;
  };
  const bool is_plain = op.softcap == 0 && !op.relative && !op.own_sinks && op.sinks.empty();
  is_possible_ = !context.options.keeps_cache && is_plain && op.head_size % ShortText::kFeatureStep == 0 &&
                 op.head_size <= ShortText::kLargestHead && std::ranges::none_of(context.graph.nodes(), shares_keys);
}

void ShortTexts::run() {
  const auto& segments = context_.batch->segments;
  if (std::ranges::none_of(segments, [&](const Segment& segment) { return takes(segment); })) return;
  visible_.resize(context_.batch->tokens.size());
  for (const Segment& segment : segments) {
    for (size_t t = 0; t < segment.count; ++t) {
      visible_[segment.first_row + t] = {
          static_cast<uint32_t>(op_.window == 0 || t < op_.window ? 0 : t + 1 - op_.window),
          static_cast<uint32_t>(segment.last_seen(t, op_.lookahead) + 1)};
    }
  }
  const size_t query_width = context_.graph.width(op_.queries);
  const size_t key_width = context_.graph.width(op_.keys);
  const size_t heads = query_width / op_.head_size;
  context_.pool.for_each(segments.size() * heads, [&](size_t task, size_t /*thread*/) {
    const Segment& segment = segments[task / heads];
    if (!takes(segment) || context_.batch->abandoned()) return;
    const size_t own = task % heads * op_.head_size;
    const size_t shared = task % heads / (query_width / key_width) * op_.head_size;
    context_.kernels.attend_within({.queries = context_.row(op_.queries, segment.first_row) + own,
                                    .keys = context_.row(op_.keys, segment.first_row) + shared,
                                    .values = context_.row(op_.values, segment.first_row) + shared,
                                    .output = context_.row(op_.output, segment.first_row) + own,
                                    .query_stride = query_width,
                                    .key_stride = key_width,
                                    .tokens = segment.count,
                                    .head_size = op_.head_size,
                                    .scale = op_.scale,
                                    .visible = &visible_[segment.first_row]});
  });
}

}  // namespace infer::cpu
