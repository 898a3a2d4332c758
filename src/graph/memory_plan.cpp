#include "graph/memory_plan.h"

#include <algorithm>
#include <map>

#include "base/memory.h"

namespace infer {

MemoryPlan plan_memory(const Graph& graph, const BackendOptions& options) {
  return plan_memory(graph, options, graph.last_uses());
}

MemoryPlan plan_memory(const Graph& graph, const BackendOptions& options, std::vector<size_t> last_use) {
  const std::vector<Graph::Node>& nodes = graph.nodes();
  std::map<size_t, std::vector<Value>> given;  // by the node that they are written before
  for (const Graph::Split& split : graph.splits()) {
    given[split.first] = split.given;
    for (const Value value : split.handed) last_use[index(value)] = std::max(last_use[index(value)], split.end - 1);
  }
  for (const Value value : graph.kept()) last_use[index(value)] = nodes.size();

  struct Tenant {
    size_t end;
    size_t last_use;
  };
  std::map<size_t, Tenant> live;  // by offset
  MemoryPlan plan{std::vector<size_t>(graph.values().size())};
  for (size_t n = 0; n < nodes.size(); ++n) {
    std::erase_if(live, [&](const auto& entry) { return entry.second.last_use < n; });
    std::vector<Value> born = nodes[n].outputs;
    if (given.contains(n)) born.insert(born.end(), given[n].begin(), given[n].end());
    for (const Value value : born) {
      const size_t size = round_up(options.most_rows(graph.shape(value)) * graph.width(value), 16);
      size_t offset = 0;  // the first gap that is large enough
      for (const auto& [start, tenant] : live) {
        if (start - offset >= size) break;
        offset = tenant.end;
      }
      live[offset] = {offset + size, last_use[index(value)]};
      plan.offsets[index(value)] = offset;
      plan.floats = std::max(plan.floats, offset + size);
    }
  }
  return plan;
}

}  // namespace infer
