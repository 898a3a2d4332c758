#include "graph/costs.h"

#include <set>

#include "base/memory.h"
#include "graph/backend.h"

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

std::vector<const Tensor*> routed_matrices(const Graph& graph) {
  std::vector<const Tensor*> matrices;
  for (const Graph::Node& node : graph.nodes()) {
    for (const std::span<const Linear> stack : stacks_of(node.op)) {
      if (!std::get<ExpertMatmul>(node.op).routes) continue;
      for (const Linear& expert : stack) matrices.push_back(&expert.weight);
    }
  }
  return matrices;
}

std::vector<const Tensor*> tables_on_disk(const Graph& graph) {
  std::vector<const Tensor*> tables;
  for (const Graph::Node& node : graph.nodes()) {
    const auto* op = std::get_if<NgramEmbed>(&node.op);
    if (op != nullptr && std::ranges::count(tables, op->table.name, &Tensor::name) == 0) tables.push_back(&op->table);
  }
  return tables;
}

uint64_t expert_scratch_bytes(const Graph& graph, size_t tokens) {
  size_t floats = 0;
  for (const Graph::Node& node : graph.nodes()) {
    if (const auto* op = std::get_if<ExpertMatmul>(&node.op)) {
      const Tensor& matrix = op->matrices[0].weight;
      floats = std::max(floats, op->slots * (matrix.columns() + (op->sums ? matrix.rows() : 0)));
    }
  }
  return tokens * floats * sizeof(float);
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
  if (const auto* linear = std::get_if<LinearAttention>(&op)) return linear->key_size * graph.width(linear->values);
  if (const auto* ngrams = std::get_if<NgramEmbed>(&op)) return ngrams->multipliers.size() - 1;
  if (const auto* pool = std::get_if<Pool>(&op)) return 3 * graph.width(pool->input);  // a running softmax
  const auto* convolution = std::get_if<Convolution>(&op);
  return convolution == nullptr ? 0 : convolution->taps.size() - graph.width(convolution->input);
}

ByKind<size_t> cached_numbers(const Graph& graph) {
  ByKind<size_t> numbers{};
  std::set<Value> cached;
  const auto of_groups = [&](Value rows, size_t group) {
    return divide_up(groups_in_page(group) * graph.width(rows), kPageTokens);
  };
  for (const Graph::Node& node : graph.nodes()) {
    if (const auto* op = std::get_if<Attention>(&node.op); op != nullptr && cached.insert(op->keys).second)
      numbers[op->page_kind()] += op->cached_parts() * graph.width(op->keys);
    if (const auto* op = std::get_if<SparseAttention>(&node.op)) {
      numbers[op->page_kind()] += op->cached_parts() * graph.width(op->keys);
      if (op->summaries) numbers[kFullPages] += of_groups(*op->summaries, op->group);
    }
    if (const auto* op = std::get_if<Indexer>(&node.op)) numbers[kFullPages] += of_groups(op->keys, op->group);
    numbers[kStates] += state_numbers(graph, node.op);
  }
  return numbers;
}

size_t longest_window(const Graph& graph) {
  size_t longest = 0;
  for (const Graph::Node& node : graph.nodes()) {
    if (const auto* op = std::get_if<Attention>(&node.op)) longest = std::max(longest, op->window);
    if (const auto* op = std::get_if<SparseAttention>(&node.op)) longest = std::max(longest, op->window);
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
