#include "backend/placement.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/costs.h"

namespace infer {
namespace {

Graph side_of(const Graph& graph, const Placement& placement, bool is_gpu) {
  return graph.part([&](size_t node) { return placement.is_on_gpu[node] == is_gpu; });
}

/// The GPU takes the layers from `first` on, where the embedding is layer 0.
Placement place_from(const Placer& placer, size_t first) {
  const Graph& graph = placer.graph;
  const auto is_wanted = [&](const Graph::Node& node) {
    if (std::holds_alternative<NgramEmbed>(node.op)) return false;  // its table stays on the disk
    const auto* experts = std::get_if<ExpertMatmul>(&node.op);
    const bool may_stay = placer.keeps_experts_on_cpu && experts != nullptr && experts->routes;
    return node.layer >= first && !(may_stay && placer.keeps_experts_on_cpu(node.layer - 1));
  };
  Placement placement;
  std::vector<bool> is_hindered(graph.layers() + 2);
  for (const Graph::Node& node : graph.nodes()) {
    if (std::string obstacle = is_wanted(node) ? gpu_obstacle(graph, node.op) : ""; !obstacle.empty()) {
      placement.obstacle = std::move(obstacle);
      is_hindered[node.layer] = true;
    }
  }
  for (const Graph::Node& node : graph.nodes())
    placement.is_on_gpu.push_back(is_wanted(node) && !is_hindered[node.layer]);
  for (size_t layer = std::max<size_t>(first, 1); layer <= graph.layers(); ++layer)
    placement.gpu_layers += is_hindered[layer] ? 0 : 1;
  if (placement.uses_gpu()) placement.needs = gpu_needs(side_of(graph, placement, true), placer.options);
  return placement;
}

class SplitBackend final : public Backend {
 public:
  SplitBackend(const Graph& graph, const Placement& placement, const BackendMaker& make)
      : given_(graph.splits().front().given) {
    const bool starts_on_gpu = placement.is_on_gpu.front();
    for (const bool is_gpu : {starts_on_gpu, !starts_on_gpu}) {
      Side& side = sides_[is_gpu == starts_on_gpu ? 0 : 1];
      side.graph = side_of(graph, placement, is_gpu);
      side.backend = make(side.graph, is_gpu);
      for (size_t n = 0; n < graph.nodes().size(); ++n) {
        if (placement.is_on_gpu[n] == is_gpu) side.numbers.push_back(n);
      }
    }
    turns_ = sides_[0].graph.splits().size() + sides_[1].graph.splits().size();
  }

  ByKind<size_t> page_bytes() const override {
    ByKind<size_t> bytes = sides_[0].backend->page_bytes();
    std::ranges::transform(bytes, sides_[1].backend->page_bytes(), bytes.begin(), std::plus());
    return bytes;
  }

  void reserve_pages(const ByKind<size_t>& counts) override {
    for (Side& side : sides_) side.backend->reserve_pages(counts);
  }

  void copy_page(PageKind kind, uint32_t from, uint32_t to) override {
    for (Side& side : sides_) side.backend->copy_page(kind, from, to);
  }

  void write(Value value, std::span<const float> rows) override { hold(value, rows); }

  void step(const Batch& batch) override {
    batch_ = batch;
    for (size_t turn = 0; turn < turns_ && !batch.abandoned(); ++turn) {
      Side& side = sides_[turn % 2];
      const Graph::Split& split = side.graph.splits()[batch_.split = turn / 2];
      for (const Value value : split.given) {
        side.backend->write(value, held_.at(value));
        if (std::ranges::count(given_, value) == 0) spare_.push_back(held_.extract(value));
      }
      // A split's nodes are consecutive in both graphs.
      if (!batch.seconds.empty()) batch_.seconds = batch.seconds.subspan(side.numbers[split.first] - split.first);
      batch_.top_k = turn + 1 == turns_ ? batch.top_k : Batch::TopK{};
      side.backend->step(batch_);
      for (const Value value : split.handed) hold(value, side.backend->read(value));
    }
  }

  std::span<const float> read(Value value) const override {
    return sides_[std::ranges::count(sides_[0].graph.kept(), value) > 0 ? 0 : 1].backend->read(value);
  }

  size_t largest_top_k() const override { return last().largest_top_k(); }
  void read_top_k(size_t row, Entries& entries) const override { last().read_top_k(row, entries); }

 private:
  struct Side {
    Graph graph;
    std::unique_ptr<Backend> backend;
    std::vector<size_t> numbers;  ///< of its nodes in the whole graph
  };
  using Held = std::map<Value, std::vector<float>>;

  const Backend& last() const { return *sides_[(turns_ - 1) % 2].backend; }

  void hold(Value value, std::span<const float> rows) {
    if (!spare_.empty() && !held_.contains(value)) {
      spare_.back().key() = value;
      held_.insert(std::move(spare_.back()));
      spare_.pop_back();
    }
    held_[value].assign(rows.begin(), rows.end());
  }

  std::vector<Value> given_;   ///< to the whole graph; both sides may need them
  std::array<Side, 2> sides_;  ///< the one that starts comes first
  size_t turns_;
  Held held_;  ///< until the other side needs them
  std::vector<Held::node_type> spare_;
  Batch batch_;
};

}  // namespace

Placement Placer::last_layers(size_t count) const {
  return place_from(*this, count >= graph.layers() ? 0 : count == 0 ? SIZE_MAX : graph.layers() + 1 - count);
}

Placement Placer::within(uint64_t bytes, const ByKind<size_t>& pages) const {
  const auto is_too_large = [&](size_t first) {
    const GpuNeeds needs = place_from(*this, first).needs;
    return std::inner_product(pages.begin(), pages.end(), needs.page_bytes.begin(), needs.fixed_bytes) > bytes;
  };
  if (!is_too_large(0)) return place_from(*this, 0);
  std::vector<size_t> firsts(graph.layers());
  std::iota(firsts.begin(), firsts.end(), 1);
  const auto fitting = std::ranges::partition_point(firsts, is_too_large);
  return place_from(*this, fitting == firsts.end() ? SIZE_MAX : *fitting);
}

std::set<std::string> weights_only_on_gpu(const Graph& graph, const Placement& placement) {
  std::set<std::string> on_gpu;
  std::set<std::string> on_cpu;
  for (size_t n = 0; n < graph.nodes().size(); ++n) {
    const Op& op = graph.nodes()[n].op;
    std::set<std::string>& names = placement.is_on_gpu[n] ? on_gpu : on_cpu;
    for (const Tensor* matrix : matrices_of(op)) names.insert(matrix->name);
    for (const std::span<const Linear> stack : stacks_of(op)) names.insert(stack.front().weight.name);
    if (const auto* embed = std::get_if<Embed>(&op)) names.insert(embed->table.name);
  }
  std::erase_if(on_gpu, [&](const std::string& name) { return on_cpu.contains(name); });
  return on_gpu;
}

std::unique_ptr<Backend> make_split_backend(const Graph& graph, const Placement& placement, const BackendMaker& make) {
  if (std::ranges::count(placement.is_on_gpu, !placement.is_on_gpu.front()) == 0)
    return make(graph, placement.is_on_gpu.front());
  return std::make_unique<SplitBackend>(graph, placement, make);
}

}  // namespace infer
