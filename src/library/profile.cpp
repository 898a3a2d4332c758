#include "library/profile.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "base/memory.h"
#include "engine/setup.h"
#include "formats/tensor_names.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// A product is named after its matrices, without their layer.
std::string name_of(const Op& op) {
  std::vector<std::string> parts;
  for (const Tensor* matrix : matrices_of(op)) {
    parts.push_back(str("{} {}", kind_in(matrix->name), info(matrix->encoding).name));
  }
  for (const std::span<const Linear> stack : stacks_of(op))
    parts.push_back(str("{} {}", kind_in(stack[0].weight.name), info(stack[0].weight.encoding).name));
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  if (!parts.empty()) return join(parts, ", ");
  if (std::holds_alternative<Attention>(op)) return "attention";
  if (std::holds_alternative<Norm>(op)) return "norm";
  if (std::holds_alternative<Route>(op)) return "route";
  if (std::holds_alternative<Convolution>(op)) return "convolution";
  if (const auto* linear = std::get_if<LinearAttention>(&op)) return linear->strengths ? "delta rule" : "Mamba-2 scan";
  if (std::holds_alternative<SparseAttention>(op)) return "sparse attention";
  if (std::holds_alternative<Indexer>(op) || std::holds_alternative<Pool>(op)) return "indexer";
  if (std::holds_alternative<MixStreams>(op) || std::holds_alternative<DotStreams>(op) ||
      std::holds_alternative<Softmax>(op))
    return "streams";
  if (std::holds_alternative<Elementwise>(op)) return "elementwise";
  return std::holds_alternative<Rope>(op) ? "rope" : "row copies";
}

}  // namespace

std::vector<OpProfile> profile_step(const Model& profiled, const EngineOptions& options, StepShape shape,
                                    size_t steps) {
  const std::shared_ptr<const LoadedModel> for_text = without_tower(internals(profiled));
  const LoadedModel& model = *for_text;
  const auto [tokens, depth, all_logits] = shape;
  const Graph& graph = model.network.graph;
  const Setup setup = set_up(model, options);
  Backend& backend = *setup.backend;
  std::vector<uint32_t> pages(divide_up(depth + tokens, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  backend.reserve_pages({pages.size(), pages.size(), 1});

  // The content of the cache does not change the time, so the first page stands in for all that came before.
  Batch batch{std::vector<int32_t>(tokens), {{0, tokens, 0, pages}}};
  batch.outputs.resize(all_logits ? std::min(tokens, setup.most_outputs) : 1);
  std::iota(batch.outputs.begin(), batch.outputs.end(), tokens - batch.outputs.size());
  for (size_t t = 0; t < tokens; ++t) batch.tokens[t] = static_cast<int32_t>(t * 7919 % model.tokenizer.size());
  batch.phase = phase_for(tokens);
  backend.step(batch);
  for (size_t page = 1; page < pages.size(); ++page) {
    for (const PageKind kind : {kFullPages, kWindowPages}) backend.copy_page(kind, 0, pages[page]);
  }
  batch.segments[0].position = depth;
  std::vector<double> seconds(graph.nodes().size());
  batch.seconds = seconds;
  for (size_t step = 0; step < steps; ++step) backend.step(batch);

  const ByKind<size_t> numbers = cached_numbers(graph);
  const auto number_bytes = [&](PageKind kind) {
    return 1.0 * backend.page_bytes()[kind] / kPageTokens / numbers[kind];
  };
  std::vector<OpProfile> profiles;
  for (size_t n = 0; n < seconds.size(); ++n) {
    const Graph::Node& node = graph.nodes()[n];
    auto profile = std::ranges::find(profiles, name_of(node.op), &OpProfile::name);
    if (profile == profiles.end()) profile = profiles.insert(profile, {name_of(node.op)});
    profile->seconds += seconds[n] / steps;
    for (const Tensor* matrix : matrices_of(node.op)) {
      profile->bytes += matrix->bytes();
      profile->multiply_adds += matrix->weights() * rows_of(graph.shape(node.outputs[0]), batch);
    }
    for (const std::span<const Linear> stack : stacks_of(node.op)) {
      const size_t slots = std::get<ExpertMatmul>(node.op).slots * rows_of(graph.shape(node.outputs[0]), batch);
      profile->bytes += std::min(slots, stack.size()) * stack[0].weight.bytes();
      profile->multiply_adds += slots * stack[0].weight.weights();
    }
    if (const auto* op = std::get_if<Attention>(&node.op)) {
      const auto seen = [&](size_t positions) { return op->window == 0 ? positions : std::min(positions, op->window); };
      profile->bytes += 2 * graph.width(op->keys) * number_bytes(op->page_kind()) * seen(shape.depth + shape.tokens);
      for (size_t t = 1; t <= tokens; ++t) profile->multiply_adds += 2 * graph.width(op->output) * seen(depth + t);
    }
    profile->bytes += 2 * sizeof(float) * state_numbers(graph, node.op);
  }
  std::ranges::sort(profiles, std::greater(), &OpProfile::seconds);
  return profiles;
}

}  // namespace infer
