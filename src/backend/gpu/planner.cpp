#include "backend/gpu/planner.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/memory.h"
#include "graph/costs.h"

namespace infer {
namespace gpu {
namespace {

/// For counting the bytes that any device needs.
constexpr size_t kManyMultiprocessors = 192;

bool is_rms_norm(const Norm* norm, size_t size) {
  return norm != nullptr && norm->size == size && norm->is_plain() && norm->bias.empty() && !norm->centered;
}

}  // namespace

Planner::Planner(const Graph& graph, const BackendOptions& options, Device* device, Constants& constants)
    : graph_(graph),
      options_(options),
      traits_(device != nullptr ? device->traits : Traits{kManyMultiprocessors}),
      constants_(constants) {
  plan_ = plan_memory(graph, options, fuse());
  for (const Graph::Node& node : graph.nodes()) {
    const auto* rope = std::get_if<Rope>(&node.op);
    if (rope != nullptr && std::ranges::count(ropes_, rope->parameters.get()) == 0)
      ropes_.push_back(rope->parameters.get());
    constants_.start_node();
    const bool is_fused = fused_.contains(node.outputs[0]);
    stages_.push_back(is_fused ? Stage() : std::visit([&](const auto& op) { return plan(op); }, node.op));
  }
  constants_.finish();
  working_bytes_ = sizeof(float) * plan_.floats;
  for (size_t i = 0; i < kScratches; ++i)
    scratch_offsets_[i] = std::exchange(working_bytes_, working_bytes_ + round_up(scratch_bytes_[i], 64));
  if (device != nullptr) working_ = device->allocate(working_bytes_, Place::device);
}

/// A product takes over the norm before it, and attention the norms and the turning of its queries and keys.
std::vector<size_t> Planner::fuse() {
  const std::vector<Graph::Node>& nodes = graph_.nodes();
  std::vector<size_t> last_use = graph_.last_uses();
  std::map<Value, size_t> reads;
  for (const Value value : graph_.kept()) ++reads[value];
  for (const Graph::Split& split : graph_.splits()) {
    for (const Value value : split.handed) ++reads[value];
  }
  for (const Graph::Node& node : nodes) {
    for (const Value value : node.inputs) ++reads[value];
  }
  std::map<Value, size_t> makers;
  const auto only_maker = [&]<class Maker>(Value value) {
    return reads[value] == 1 && makers.contains(value) ? std::get_if<Maker>(&nodes[makers[value]].op) : nullptr;
  };
  for (size_t n = 0; n < nodes.size(); ++n) {
    const auto take_over = [&](const auto* op) {
      fused_[op->output] = makers[op->output];
      last_use[index(op->input)] = std::max(last_use[index(op->input)], n);
    };
    if (!matrices_of(nodes[n].op).empty()) {
      const Norm* norm = only_maker.operator()<Norm>(nodes[n].inputs[0]);
      if (norm != nullptr && norm->size == graph_.width(norm->input) && norm->is_plain()) take_over(norm);
    } else if (const auto* attention = std::get_if<Attention>(&nodes[n].op)) {
      const Rope* first = only_maker.operator()<Rope>(attention->queries);
      const Rope* second = only_maker.operator()<Rope>(attention->keys);
      if (first != nullptr && second != nullptr && first->parameters == second->parameters &&
          first->head_size == attention->head_size && second->head_size == attention->head_size) {
        take_over(first);
        take_over(second);
        const Norm* query_norm = only_maker.operator()<Norm>(first->input);
        const Norm* key_norm = only_maker.operator()<Norm>(second->input);
        if (is_rms_norm(query_norm, attention->head_size) && is_rms_norm(key_norm, attention->head_size) &&
            query_norm->epsilon == key_norm->epsilon) {
          take_over(query_norm);
          take_over(key_norm);
        }
      }
    }
    for (const Value value : nodes[n].outputs) makers[value] = n;
  }
  return last_use;
}

void Planner::add_launches(size_t node, const Step& step, std::vector<Launch>& launches) const {
  if (stages_[node] && step.shape.rows_of(graph_.shape(graph_.nodes()[node].outputs[0])) > 0)
    stages_[node](step, launches);
}

/// Without the addresses of values.
Preparation Planner::preparation(const Norm& norm) {
  return {.gain = constants_.add(norm.gain),
          .bias = constants_.add(norm.bias),
          .epsilon = norm.epsilon,
          .is_centered = norm.centered,
          .columns = static_cast<uint>(norm.size),
          .has_own_gains = norm.gain.size() > norm.size,
          .clip = norm.clip};
}

Stage Planner::plan(const Embed& op) {
  return [this, &op, table = constants_.add(op.table)](const Step& step, std::vector<Launch>& launches) {
    launches.push_back({{Kernel::embed, static_cast<uint>(op.table.encoding)},
                        {step.shape.tokens},
                        Lookup{table, op.by_position ? step.positions : step.ids, address(op.residual),
                               address(op.output), op.scale}});
  };
}

Stage Planner::plan(const NgramEmbed& /*op*/) {
  throw Error("n-gram embeddings stay on the disk, so the CPU looks them up");
}

Stage Planner::plan(const Norm& op) {
  return [this, &op, known = preparation(op)](const Step& step, std::vector<Launch>& launches) {
    Preparation all = known;
    all.inputs = address(op.input);
    all.outputs = address(op.output);
    const Graph::ValueShape& shape = graph_.shape(op.input);
    launches.push_back({{Kernel::prepare, kPlainRow}, {shape.width / all.columns, step.shape.rows_of(shape)}, all});
  };
}

Stage Planner::plan(const Elementwise& op) {
  return [this, &op](const Step& step, std::vector<Launch>& launches) {
    const Graph::ValueShape& shape = graph_.shape(op.output);
    launches.push_back(
        {{Kernel::combine},
         {divide_up(shape.width, kNumbersInWorkgroup), step.shape.rows_of(shape)},
         Combine{address(op.input), address(op.factor), address(op.residual), address(op.output), width(op.input),
                 width(op.output), number_of(op.activation), op.scale, op.limit, op.factor_limit}});
  };
}

Stage Planner::plan(const SelectColumns& op) {
  const Address columns = constants_.add(std::vector<float>(op.columns.begin(), op.columns.end()));
  const Address factors = constants_.add(op.factors);
  return [this, &op, columns, factors](const Step& step, std::vector<Launch>& launches) {
    launches.push_back(
        {{Kernel::pick},
         {divide_up(op.columns.size(), kNumbersInWorkgroup), step.shape.rows_of(graph_.shape(op.output))},
         Pick{address(op.left), address(op.right), columns, factors, address(op.output), width(op.left),
              op.right ? width(*op.right) : 0, width(op.output)}});
  };
}

Stage Planner::plan(const SelectRows& op) {
  return [this, &op](const Step& step, std::vector<Launch>& launches) {
    const Weights rows = {.data = address(op.input), .columns = width(op.input)};
    launches.push_back({{Kernel::gather}, {step.shape.outputs}, Lookup{rows, step.outputs, 0, address(op.output)}});
  };
}

}  // namespace gpu

std::string gpu_obstacle(const Graph& graph, const Op& op, uint64_t largest_tensor) {
  std::vector<std::pair<const Tensor*, size_t>> tensors;  // and how many lie together
  for (const Tensor* matrix : matrices_of(op)) tensors.emplace_back(matrix, 1);
  for (const std::span<const Linear> stack : stacks_of(op)) tensors.emplace_back(&stack[0].weight, stack.size());
  if (const auto* embed = std::get_if<Embed>(&op)) tensors.emplace_back(&embed->table, 1);
  for (const auto& [tensor, count] : tensors) {
    if (count * gpu::device_bytes(*tensor) >= largest_tensor)
      return str("a tensor of {} or more", human_bytes(largest_tensor));
  }
  if (const auto* route = std::get_if<Route>(&op); route != nullptr && graph.width(route->logits) > gpu::kMostExperts)
    return str("{} experts", graph.width(route->logits));
  if (std::holds_alternative<NgramEmbed>(op)) return "n-gram embeddings";
  if (const auto* linear = std::get_if<LinearAttention>(&op);
      linear != nullptr && linear->key_size > gpu::kLargestLinearKey)
    return str("linear attention with keys of {} features", linear->key_size);
  if (const auto* softmax = std::get_if<Softmax>(&op);
      softmax != nullptr && graph.width(softmax->input) > gpu::kLargestBalance)
    return str("{} weights of residual streams", graph.width(softmax->input));
  const auto* convolution = std::get_if<Convolution>(&op);
  if (convolution != nullptr && convolution->taps.size() > gpu::kMostTaps * graph.width(convolution->input))
    return "a long convolution";
  const size_t head_size = std::visit(
      [&]<class AnyOp>(const AnyOp& any) -> size_t {
        if constexpr (requires { any.head_size; }) return any.head_size;
        if constexpr (std::is_same_v<AnyOp, Indexer>) return graph.width(any.keys);
        return 0;
      },
      op);
  return head_size > gpu::kLargestHead ? str("heads of {} features", head_size) : "";
}

GpuNeeds gpu_needs(const Graph& graph, const BackendOptions& options) {
  gpu::Constants constants(nullptr);
  const gpu::Planner planner(graph, options, nullptr, constants);
  return {planner.working_bytes() + constants.bytes(), planner.page_bytes(),
          planner.working_bytes() + constants.offloading_bytes()};
}

}  // namespace infer
