#include "backend/split_backend.h"

#include <algorithm>
#include <map>

namespace infer {
namespace {

class SplitBackend final : public Backend {
 public:
  SplitBackend(const Graph& graph, const Placement& placement, const BackendMaker& make) {
    for (size_t n = 0; n < graph.nodes().size(); ++n) {
      const size_t device = placement.devices[n];
      if (n > 0 && device == placement.devices[n - 1]) continue;
      Side& side = sides_[device];
      if (!side.backend) {
        side.graph = placement.part(graph, device);
        side.backend = make(side.graph, device == kOffloaded ? kOnCpu : device);
        if (device == kOffloaded) side.offloading = make(side.graph, device);
      }
      turns_.push_back({&side, side.turns++, n});
      for (const Value value : side.graph.splits()[turns_.back().split].given) last_turns_[value] = turns_.size() - 1;
    }
    for (const Value value : graph.splits().front().given) last_turns_[value] = SIZE_MAX;  // it may serve many steps
  }

  ByKind<size_t> page_bytes() const override {
    ByKind<size_t> bytes{};
    for (const auto& [device, side] : sides_)
      std::ranges::transform(bytes, side.backend->page_bytes(), bytes.begin(), std::plus());
    return bytes;
  }

  void reserve_pages(const ByKind<size_t>& counts) override {
    for (auto& [device, side] : sides_) side.backend->reserve_pages(counts);
  }

  void copy_page(PageKind kind, uint32_t from, uint32_t to) override {
    for (auto& [device, side] : sides_) side.backend->copy_page(kind, from, to);
  }

  /// Each side's part in turn.
  PageContent page_content(PageKind kind, uint32_t page) override {
    std::vector<PageContent> parts;
    parts.reserve(sides_.size());
    for (auto& [device, side] : sides_) parts.push_back(side.backend->page_content(kind, page));
    return {page_bytes()[kind],
            [parts](std::byte* to) {
              for (const PageContent& part : parts) part.read(std::exchange(to, to + part.bytes));
            },
            [parts](const std::byte* from) {
              for (const PageContent& part : parts) part.write(std::exchange(from, from + part.bytes));
            }};
  }

  void discard_page(PageKind kind, uint32_t page) override {
    for (auto& [device, side] : sides_) side.backend->discard_page(kind, page);
  }

  void write(Value value, std::span<const float> rows) override { hold(value, rows); }

  void step(const Batch& batch) override {
    batch_ = batch;
    for (size_t number = 0; number < turns_.size() && !batch.abandoned(); ++number) {
      const Turn& turn = turns_[number];
      Backend& backend = backend_of(*turn.side);
      const Graph::Split& split = turn.side->graph.splits()[batch_.split = turn.split];
      for (const Value value : split.given) {
        backend.write(value, held_.at(value));
        if (last_turns_.at(value) == number) spare_.push_back(held_.extract(value));
      }
      // A split's nodes are consecutive in both graphs.
      if (!batch.seconds.empty()) batch_.seconds = batch.seconds.subspan(turn.first_node - split.first);
      batch_.top_k = number + 1 == turns_.size() ? batch.top_k : Batch::TopK{};
      backend.step(batch_);
      for (const Value value : split.handed) hold(value, backend.read(value));
    }
  }

  std::span<const float> read(Value value) const override {
    const auto keeps_it = [&](const auto& entry) { return std::ranges::count(entry.second.graph.kept(), value) > 0; };
    return backend_of(std::ranges::find_if(sides_, keeps_it)->second).read(value);
  }

  size_t largest_top_k() const override { return turns_.back().side->backend->largest_top_k(); }
  void read_top_k(size_t row, Entries& entries) const override {
    turns_.back().side->backend->read_top_k(row, entries);
  }

 private:
  struct Side {
    Graph graph;
    std::unique_ptr<Backend> backend;
    std::unique_ptr<Backend> offloading;
    size_t turns = 0;
  };

  struct Turn {
    const Side* side;
    size_t split;
    size_t first_node;  ///< in the whole graph
  };

  using Held = std::map<Value, std::vector<float>>;

  Backend& backend_of(const Side& side) const {
    return side.offloading && batch_.phase == Phase::offloaded ? *side.offloading : *side.backend;
  }

  void hold(Value value, std::span<const float> rows) {
    if (!spare_.empty() && !held_.contains(value)) {
      spare_.back().key() = value;
      held_.insert(std::move(spare_.back()));
      spare_.pop_back();
    }
    held_[value].assign(rows.begin(), rows.end());
  }

  std::map<size_t, Side> sides_;  ///< by device
  std::vector<Turn> turns_;
  std::map<Value, size_t> last_turns_;  ///< that is given each
  Held held_;
  std::vector<Held::node_type> spare_;
  Batch batch_;
};

}  // namespace

std::unique_ptr<Backend> make_split_backend(const Graph& graph, const Placement& placement, const BackendMaker& make) {
  const auto [least, most] = std::ranges::minmax(placement.devices);
  if (least == most && least != kOffloaded) return make(graph, least);
  return std::make_unique<SplitBackend>(graph, placement, make);
}

}  // namespace infer
