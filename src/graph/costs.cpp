#include "graph/costs.h"

#include <set>

namespace infer {

std::vector<const Tensor*> matrices_of(const Op& op) {
  if (const auto* gated = std::get_if<GatedMatmul>(&op)) return {&gated->gate.weight, &gated->up.weight};
  std::vector<const Tensor*> matrices;
  if (const auto* plain = std::get_if<Matmul>(&op)) {
    for (const Matmul::Projection& projection : plain->projections) matrices.push_back(&projection.linear.weight);
  }
  return matrices;
}

std::vector<std::span<const Linear>> stacks_of(const Op& op) {
  const auto* experts = std::get_if<ExpertMatmul>(&op);
  if (experts == nullptr) return {};
  if (experts->factors.empty()) return {experts->matrices};
  return {experts->matrices, experts->factors};
}

uint64_t matrix_bytes(const Op& op) {
  uint64_t bytes = 0;
  for (const Tensor* matrix : matrices_of(op)) bytes += matrix->bytes();
  for (const std::span<const Linear> stack : stacks_of(op))
    bytes += std::get<ExpertMatmul>(op).slots * stack[0].weight.bytes();
  return bytes;
}

uint64_t matrix_bytes(const Graph& graph) {
  uint64_t bytes = 0;
  for (const Graph::Node& node : graph.nodes()) bytes += matrix_bytes(node.op);
  return bytes;
}

size_t state_numbers(const Graph& graph, const Op& op) {
  if (const auto* rule = std::get_if<DeltaRule>(&op)) return rule->key_size * graph.width(rule->values);
  const auto* convolution = std::get_if<Convolution>(&op);
  return convolution == nullptr ? 0 : convolution->taps.size() - graph.width(convolution->input);
}

ByKind<size_t> cached_numbers(const Graph& graph) {
  ByKind<size_t> numbers{};
  std::set<Value> cached;
  for (const Graph::Node& node : graph.nodes()) {
    if (const auto* op = std::get_if<Attention>(&node.op); op != nullptr && cached.insert(op->keys).second)
      numbers[op->page_kind()] += op->cached_parts() * graph.width(op->keys);
    numbers[kStates] += state_numbers(graph, node.op);
  }
  return numbers;
}

size_t longest_window(const Graph& graph) {
  size_t longest = 0;
  for (const Graph::Node& node : graph.nodes()) {
    if (const auto* op = std::get_if<Attention>(&node.op)) longest = std::max(longest, op->window);
  }
  return longest;
}

size_t longest_short_sequence(const Graph& graph) {
  for (const Graph::Node& node : graph.nodes()) {
    const auto* op = std::get_if<Rope>(&node.op);
    if (op != nullptr && !op->parameters->long_frequencies.empty()) return op->parameters->original_context;
  }
  return SIZE_MAX;
}

}  // namespace infer
