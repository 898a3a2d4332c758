#include "backend/placement.h"

#include <algorithm>
#include <numeric>

#include "graph/costs.h"

namespace infer {
namespace {

/// By layer. Each goes to the GPU in whose share its middle lies.
std::vector<size_t> gpus_of_layers(const std::vector<double>& layer_bytes, const std::vector<double>& shares) {
  std::vector<double> ends(shares.size());
  std::partial_sum(shares.begin(), shares.end(), ends.begin());
  const double unit = ends.back() / (std::accumulate(layer_bytes.begin(), layer_bytes.end(), 0.0) + 1);
  std::vector<size_t> gpus;
  gpus.reserve(layer_bytes.size());
  double before = 0;
  for (const double bytes : layer_bytes) {
    gpus.push_back(std::ranges::upper_bound(ends, (before + bytes / 2) * unit) - ends.begin());
    before += bytes;
  }
  return gpus;
}

bool keeps_nothing(const Op& op) {
  return std::visit(
      []<class Any>(const Any& /*any*/) {
        const auto is_among = []<class... Kinds>() { return (std::is_same_v<Any, Kinds> || ...); };
        return is_among.template operator()<Norm, Matmul, GatedMatmul, Route, ExpertMatmul, Elementwise, MixStreams,
                                            DotStreams, Softmax, SelectColumns>();
      },
      op);
}

}  // namespace

uint64_t stored_bytes(const Op& op) {
  uint64_t bytes = 0;
  for (const Tensor* matrix : matrices_of(op)) bytes += matrix->bytes();
  for (const std::span<const Linear> stack : stacks_of(op)) bytes += stack.size() * stack[0].weight.bytes();
  return bytes;
}

Placement Placer::from_layer(size_t first) const {
  const auto is_wanted = [&](const Graph::Node& node) {
    if (std::holds_alternative<NgramEmbed>(node.op)) return false;  // its table stays on the disk
    const auto* experts = std::get_if<ExpertMatmul>(&node.op);
    const bool may_stay = keeps_experts_on_cpu && experts != nullptr && experts->routes;
    return node.layer >= first && !(may_stay && keeps_experts_on_cpu(node.layer - 1));
  };
  Placement placement;
  std::vector<bool> is_hindered(graph.layers() + 2);
  std::vector<double> layer_bytes(is_hindered.size());
  for (const Graph::Node& node : graph.nodes()) {
    if (!is_wanted(node)) continue;
    const auto* embed = std::get_if<Embed>(&node.op);
    layer_bytes[node.layer] += embed != nullptr ? embed->table.bytes() : stored_bytes(node.op);
    if (std::string obstacle = gpu_obstacle(graph, node.op, largest_tensor); !obstacle.empty()) {
      placement.obstacle = std::move(obstacle);
      is_hindered[node.layer] = true;
    }
  }
  const std::vector<size_t> gpus = gpus_of_layers(layer_bytes, shares);
  for (const Graph::Node& node : graph.nodes())
    placement.devices.push_back(is_wanted(node) && !is_hindered[node.layer] ? gpus[node.layer] : kOnCpu);
  for (size_t layer = std::max<size_t>(first, 1); layer <= graph.layers(); ++layer)
    placement.gpu_layers += is_hindered[layer] ? 0 : 1;
  for (size_t gpu = 0; gpu < shares.size(); ++gpu)
    placement.needs.push_back(placement.uses(gpu) ? gpu_needs(placement.part(graph, gpu), options) : GpuNeeds{});
  return placement;
}

Placement Placer::last_layers(size_t count) const {
  return from_layer(count >= graph.layers() ? 0 : count == 0 ? SIZE_MAX : graph.layers() + 1 - count);
}

Placement Placer::within(const std::vector<uint64_t>& bytes, const ByKind<size_t>& pages) const {
  const auto is_too_large = [&](size_t first) {
    return !std::ranges::equal(from_layer(first).needs, bytes, [&](const GpuNeeds& needs, uint64_t room) {
      return std::inner_product(pages.begin(), pages.end(), needs.page_bytes.begin(), needs.fixed_bytes) <= room;
    });
  };
  if (!is_too_large(0)) return from_layer(0);
  std::vector<size_t> firsts(graph.layers());
  std::iota(firsts.begin(), firsts.end(), 1);
  const auto fitting = std::ranges::partition_point(firsts, is_too_large);
  return from_layer(fitting == firsts.end() ? SIZE_MAX : *fitting);
}

Placement Placer::with_offloading(Placement placement) const {
  const std::vector<Graph::Node>& nodes = graph.nodes();
  const auto may_go = [&](size_t n) {
    return placement.devices[n] == kOnCpu && keeps_nothing(nodes[n].op) && !graph.shape(nodes[n].outputs[0]).selected &&
           gpu_obstacle(graph, nodes[n].op, largest_tensor).empty();
  };
  for (size_t first = 0; first < nodes.size(); ++first) {
    size_t end = first;
    uint64_t bytes = 0;
    for (; end < nodes.size() && may_go(end); ++end) bytes += stored_bytes(nodes[end].op);
    if (bytes > 0) std::fill(placement.devices.begin() + first, placement.devices.begin() + end, kOffloaded);
    first = end;
  }
  return placement;
}

std::set<std::string> weights_only_on_gpu(const Graph& graph, const Placement& placement) {
  std::set<std::string> on_gpu;
  std::set<std::string> on_cpu;
  for (size_t n = 0; n < graph.nodes().size(); ++n) {
    const Op& op = graph.nodes()[n].op;
    std::set<std::string>& names = placement.is_on_gpu(n) ? on_gpu : on_cpu;
    for (const Tensor* matrix : matrices_of(op)) names.insert(matrix->name);
    for (const std::span<const Linear> stack : stacks_of(op)) names.insert(stack.front().weight.name);
    if (const auto* embed = std::get_if<Embed>(&op)) names.insert(embed->table.name);
  }
  std::erase_if(on_gpu, [&](const std::string& name) { return on_cpu.contains(name); });
  return on_gpu;
}

}  // namespace infer
