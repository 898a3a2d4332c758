#include "backend/placement.h"

#include <algorithm>
#include <deque>
#include <set>

namespace infer {
namespace {

Graph part_of(const Graph& graph, const Stage& nodes) {
  Graph part = graph.part(nodes.first, nodes.end, nodes.input);
  if (nodes.end < graph.nodes().size()) part.keep(nodes.output);
  return part;
}

bool attends(const Graph::Node& node) { return std::holds_alternative<Attention>(node.op); }
size_t layers_of(const Graph& graph) { return std::ranges::count_if(graph.nodes(), attends); }

/// `count` is of layers from the end, and one more than all takes the embedding too.
Placement place_last(const Graph& graph, const BackendOptions& options, size_t count) {
  Placement placement{.layers = layers_of(graph)};
  std::set<size_t> gpu_layers;
  size_t layer = 0;  // the embedding's
  const std::vector<Stage> stages = stages_of(graph);
  for (const Stage& stage : stages) {
    const auto nodes = std::span(graph.nodes()).subspan(stage.first, stage.end - stage.first);
    layer += std::ranges::count_if(nodes, attends);
    bool is_on_gpu = layer + count > placement.layers;
    for (size_t n = 0; is_on_gpu && n < nodes.size(); ++n) {
      if (std::string obstacle = gpu_obstacle(nodes[n].op); !obstacle.empty()) {
        placement.obstacle = std::move(obstacle);
        is_on_gpu = false;
      }
    }
    if (is_on_gpu && layer > 0 && &stage != &stages.back()) gpu_layers.insert(layer);
    if (placement.runs.empty() || placement.runs.back().is_on_gpu != is_on_gpu)
      placement.runs.push_back({stage, is_on_gpu});
    placement.runs.back().nodes.end = stage.end;
    placement.runs.back().nodes.output = stage.output;
  }
  placement.gpu_layers = gpu_layers.size();
  for (const Placement::Run& run : placement.runs) {
    const GpuNeeds needs = run.is_on_gpu ? gpu_needs(part_of(graph, run.nodes), options) : GpuNeeds{};
    placement.needs.fixed_bytes += needs.fixed_bytes;
    placement.needs.page_bytes += needs.page_bytes;
  }
  return placement;
}

class SplitBackend final : public Backend {
 public:
  SplitBackend(const Graph& graph, const Placement& placement, const BackendMaker& make) {
    for (const Placement::Run& run : placement.runs) {
      Part& part = parts_.emplace_back(Part{run.nodes, part_of(graph, run.nodes)});
      part.backend = make(part.graph, run.is_on_gpu);
    }
  }

  size_t page_bytes() const override {
    size_t bytes = 0;
    for (const Part& part : parts_) bytes += part.backend->page_bytes();
    return bytes;
  }

  void reserve_pages(size_t count) override {
    for (Part& part : parts_) part.backend->reserve_pages(count);
  }

  void copy_page(uint32_t from, uint32_t to) override {
    for (Part& part : parts_) part.backend->copy_page(from, to);
  }

  void write(Value value, std::span<const float> rows) override { parts_.front().backend->write(value, rows); }

  void step(const Batch& batch) override {
    batch_ = batch;
    for (size_t i = 0; i < parts_.size() && !batch.abandoned(); ++i) {
      const Stage& nodes = parts_[i].nodes;
      if (i > 0) parts_[i].backend->write(*nodes.input, parts_[i - 1].backend->read(*nodes.input));
      if (!batch.seconds.empty()) batch_.seconds = batch.seconds.subspan(nodes.first, nodes.end - nodes.first);
      batch_.shortlist = i + 1 == parts_.size() ? batch.shortlist : Batch::Shortlist{};
      parts_[i].backend->step(batch_);
    }
  }

  std::span<const float> read(Value value) const override {
    const auto keeps = [value](const Part& part) { return std::ranges::count(part.graph.kept(), value) > 0; };
    return std::ranges::find_if(parts_, keeps)->backend->read(value);
  }

  size_t longest_shortlist() const override { return parts_.back().backend->longest_shortlist(); }
  void read_shortlist(size_t row, Entries& entries) const override {
    parts_.back().backend->read_shortlist(row, entries);
  }

 private:
  struct Part {
    Stage nodes;
    Graph graph;
    std::unique_ptr<Backend> backend;
  };

  std::deque<Part> parts_;
  Batch batch_;
};

}  // namespace

Placement place_layers(const Graph& graph, const BackendOptions& options, size_t gpu_layers) {
  return place_last(graph, options, gpu_layers >= layers_of(graph) ? layers_of(graph) + 1 : gpu_layers);
}

Placement place_within(const Graph& graph, const BackendOptions& options, uint64_t bytes, size_t pages) {
  for (size_t count = layers_of(graph) + 1;; --count) {
    Placement placement = place_last(graph, options, count);
    if (count == 0 || placement.needs.fixed_bytes + pages * placement.needs.page_bytes <= bytes) return placement;
  }
}

std::unique_ptr<Backend> make_split_backend(const Graph& graph, const Placement& placement, const BackendMaker& make) {
  if (placement.runs.size() == 1) return make(graph, placement.runs.front().is_on_gpu);
  return std::make_unique<SplitBackend>(graph, placement, make);
}

}  // namespace infer
