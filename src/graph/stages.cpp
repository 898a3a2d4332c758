#include "graph/stages.h"

namespace infer {

std::vector<Stage> stages_of(const Graph& graph) {
  const std::vector<Graph::Node>& nodes = graph.nodes();
  const std::vector<size_t> last_use = graph.last_uses();
  std::vector<Stage> stages;
  Stage stage{};
  std::vector<Value> live;
  for (size_t n = 0; n < nodes.size(); ++n) {
    std::erase_if(live, [&](Value value) { return last_use[index(value)] <= n; });
    live.insert(live.end(), nodes[n].outputs.begin(), nodes[n].outputs.end());
    const bool is_last = n + 1 == nodes.size();
    // Embeddings stay together, and the head with its softcap.
    const auto goes_on = [](const Op& op) {
      return std::holds_alternative<Embed>(op) || std::holds_alternative<Elementwise>(op);
    };
    if (!is_last && (live.size() > 1 || goes_on(nodes[n + 1].op))) continue;
    stage.end = n + 1;
    stage.output = live.back();
    stages.push_back(stage);
    stage = {.first = n + 1, .input = live.back()};
  }
  return stages;
}

}  // namespace infer
