#include "quantize/stages.h"

#include <algorithm>

namespace infer {
namespace {

std::vector<Stage> cut_graph(const Graph& graph, bool within_layers) {
  const std::vector<Graph::Node>& nodes = graph.nodes();
  const std::vector<size_t> last_use = graph.last_uses();
  std::vector<Stage> stages;
  Stage stage{};
  std::vector<Value> live;
  size_t width_at_start = 0;
  for (size_t n = 0; n < nodes.size(); ++n) {
    live.insert(live.end(), nodes[n].outputs.begin(), nodes[n].outputs.end());
    std::erase_if(live, [&](Value value) { return last_use[index(value)] <= n; });
    size_t width = 0;
    for (const Value value : live) width += graph.width(value);
    const bool is_last = n + 1 == nodes.size();
    const bool ends_layer = is_last || nodes[n + 1].layer != nodes[n].layer;
    if (!ends_layer && !(within_layers && width <= width_at_start && nodes[n].layer != nodes.back().layer)) continue;
    if (ends_layer) width_at_start = width;
    stage.end = n + 1;
    stage.layer = nodes[n].layer;
    stage.outputs = is_last ? nodes[n].outputs : live;
    stages.push_back(stage);
    stage = {.first = n + 1, .inputs = live};
  }
  return stages;
}

}  // namespace

std::vector<Stage> layers_of(const Graph& graph) { return cut_graph(graph, false); }

std::vector<Stage> stages_of(const Graph& graph) { return cut_graph(graph, true); }

bool makes_choice(const Graph& graph, Value value) {
  const auto maker =
      std::ranges::find_if(graph.nodes(), [&](const Graph::Node& node) { return node.outputs[0] == value; });
  if (maker == graph.nodes().end()) return false;
  if (std::holds_alternative<SelectColumns>(maker->op) || std::holds_alternative<SelectRows>(maker->op))
    return std::ranges::any_of(maker->inputs, [&](Value input) { return makes_choice(graph, input); });
  return std::holds_alternative<Route>(maker->op) || std::holds_alternative<Indexer>(maker->op);
}

}  // namespace infer
