// The GPU backend's step: what goes up, what comes back, and the recordings in between.
#include <algorithm>
#include <list>

#include "backend/gpu/planner.h"
#include "base/memory.h"

namespace infer {
namespace gpu {
namespace {

constexpr size_t kMostRecordings = 32;
/// The cache grows by an eighth at a time, within these sizes, so that it needs few allocations.
constexpr size_t kLeastGrowth = 2 << 20;
constexpr size_t kMostGrowth = 256 << 20;

size_t room_for_a_node(const Graph& graph, const BackendOptions& options) {
  Constants counted(nullptr);
  const Planner planner(graph, options, nullptr, counted);
  return counted.largest_node_bytes();
}

class GpuBackend final : public Backend {
 public:
  /// With a pool, it keeps no matrices.
  GpuBackend(std::shared_ptr<Device> device, const Graph& graph, const BackendOptions& options,
             std::shared_ptr<ThreadPool> pool)
      : device_(std::move(device)),
        graph_(graph),
        options_(options),
        offloads_(pool != nullptr),
        constants_(offloads_ ? Constants(*device_, room_for_a_node(graph, options), std::move(pool))
                             : Constants(device_.get())),
        planner_(graph, options, device_.get(), constants_) {
    const auto floats = [&](Value value) { return round_up(planner_.most_rows(value) * graph.width(value), 4); };
    for (const Value value : graph.kept()) on_host_[value] = allocate(floats(value), Place::host);
    // The splits share one buffer for what they are given and hand on.
    std::map<Value, size_t> offsets;
    size_t most = 0;
    for (const Graph::Split& split : graph.splits()) {
      size_t end = 0;
      for (const std::vector<Value>* values : {&split.given, &split.handed}) {
        for (const Value value : *values) offsets[value] = std::exchange(end, end + floats(value));
      }
      most = std::max(most, end);
    }
    const Memory all = allocate(most, Place::host);
    for (const auto& [value, offset] : offsets)
      on_host_.insert({value, {all.address + 4 * offset, all.host + 4 * offset, all.owner}});
    if (options.keeps_cache && !offloads_) compile_usual_steps();
  }

  ByKind<size_t> page_bytes() const override { return planner_.page_bytes(); }

  void reserve_pages(const ByKind<size_t>& counts) override {
    const std::scoped_lock lock(device_->mutex);
    for (const PageKind kind : kPageKinds) {
      const size_t bytes = page_bytes()[kind];
      std::vector<Address>& pages = pages_[kind];
      std::vector<std::pair<Memory, size_t>> runs;  // of new pages, with the count in each
      for (size_t made = pages.size(); bytes > 0 && made < counts[kind]; made += runs.back().second) {
        const size_t growth = std::clamp(made * bytes / 8, kLeastGrowth, kMostGrowth);
        const size_t missing = std::min((counts[kind] - made) * bytes, kMostGrowth);
        const size_t more = divide_up(std::max(growth, missing), bytes);
        runs.emplace_back(device_->allocate(more * bytes, Place::device), more);
      }
      for (const auto& [memory, count] : runs) {
        cache_.push_back(memory);
        // Tensor cores multiply even the positions that no token sees.
        pending_.push_back(copy_launch(0, memory.address, count * bytes));
        for (size_t page = 0; page < count; ++page) pages.push_back(memory.address + page * bytes);
      }
    }
  }

  void copy_page(PageKind kind, uint32_t from, uint32_t to) override {
    const std::scoped_lock lock(device_->mutex);
    if (!pages_[kind].empty())
      pending_.push_back(copy_launch(pages_[kind][from], pages_[kind][to], page_bytes()[kind]));
  }

  PageContent page_content(PageKind kind, uint32_t page) override {
    if (pages_[kind].empty()) return {};
    const size_t bytes = page_bytes()[kind];
    const Address address = pages_[kind][page];
    return {bytes,
            [this, bytes, address](std::byte* to) {
              const std::scoped_lock lock(device_->mutex);
              run_pending();
              device_->run(std::array{copy_launch(address, page_on_host().address, bytes)});
              std::memcpy(to, page_on_host().host, bytes);
            },
            [this, bytes, address](const std::byte* from) {
              const std::scoped_lock lock(device_->mutex);
              std::memcpy(page_on_host().host, from, bytes);
              run_pending();
              device_->run(std::array{copy_launch(page_on_host().address, address, bytes)});
            }};
  }

  void write(Value value, std::span<const float> rows) override {
    std::memcpy(on_host_.at(value).host, rows.data(), rows.size_bytes());
  }

  void step(const Batch& batch) override {
    if (batch.abandoned()) return;
    if (batch.phase == Phase::decode && batch.tokens.size() > kLargestDecodeStep)
      throw Error("a GPU decodes at most {} tokens in a step", kLargestDecodeStep);
    const std::scoped_lock lock(device_->mutex);
    run_pending();
    shape_ = StepShape(batch);
    top_k_ = batch.top_k;
    split_ = batch.split;
    if (batch.seconds.empty() && !offloads_) {
      Recorded& recorded = recorded_step();
      if (split_ == 0) recorded.step.write(batch, pages_, host_step_.host);
      return recorded.recording->run();
    }
    const Step step = placed_step();
    if (split_ == 0) step.write(batch, pages_, host_step_.host);
    device_->run(uploads(step));
    for (size_t n = split().first; n < split().end && !batch.abandoned(); ++n) {
      const double seconds = run_node(n, step);
      if (!batch.seconds.empty()) batch.seconds[n] += seconds;
    }
    if (const std::vector<Launch> last = downloads(); !last.empty()) device_->run(last);
  }

  std::span<const float> read(Value value) const override {
    return {reinterpret_cast<const float*>(on_host_.at(value).host), floats_of(value)};
  }

  size_t largest_top_k() const override { return kLargestTopK; }

  void read_top_k(size_t row, Entries& entries) const override {
    const TopK places = top_k_places();
    const auto* slices = reinterpret_cast<const uint*>(picked_.host) + row * places.count;
    const auto* logits = reinterpret_cast<const float*>(picked_.host + (places.picked - places.numbers));
    std::array<std::pair<uint, size_t>, kLargestTopK> order;
    for (size_t rank = 0; rank < places.count; ++rank) order[rank] = {slices[rank] * kSlice, row * places.count + rank};
    std::sort(order.begin(), order.begin() + places.count);
    entries.columns.clear();
    entries.numbers.clear();
    for (const auto& [first, place] : std::span(order).first(places.count)) {
      for (uint i = 0; i < kSlice && first + i < places.columns; ++i) {
        entries.columns.push_back(static_cast<int32_t>(first + i));
        entries.numbers.push_back(logits[place * kSlice + i]);
      }
    }
  }

 private:
  static constexpr size_t kLargestTopK = 128;

  struct Recorded {
    Step step;
    size_t split;
    Batch::TopK top_k;
    std::unique_ptr<Recording> recording;
  };

  const Graph::Split& split() const { return graph_.splits()[split_]; }
  Memory allocate(size_t words, Place place) { return device_->allocate(round_up(4 * words + 1, 16), place); }
  size_t floats_of(Value value) const { return shape_.rows_of(graph_.shape(value)) * graph_.width(value); }

  /// So that no answer stalls for the compiler.
  void compile_usual_steps() {
    std::vector<Launch> launches;
    for (const size_t wanted : {size_t{1}, size_t{kStreamTokens}, options_.most_tokens}) {
      const size_t tokens = std::min(wanted, options_.most_tokens);
      const StepShape shape(Batch{.tokens = std::vector<int32_t>(tokens),
                                  .segments = {{0, tokens, 0, {}}},
                                  .outputs = {0},
                                  .phase = phase_for(tokens)});
      const Step step(shape, planner_.ropes(), 0);
      for (size_t n = 0; n < graph_.nodes().size(); ++n) planner_.add_launches(n, step, launches);
    }
    device_->compile(launches);
  }

  void run_pending() {
    if (!pending_.empty()) device_->run(pending_);
    pending_.clear();
  }

  const Memory& page_on_host() {
    if (!page_on_host_.owner) page_on_host_ = device_->allocate(std::ranges::max(page_bytes()), Place::host);
    return page_on_host_;
  }

  Step placed_step() {
    make_room();
    return {shape_, planner_.ropes(), device_step_.address};
  }

  Recorded& recorded_step() {
    const auto found = std::ranges::find_if(recordings_, [&](const Recorded& each) {
      return each.split == split_ && each.step.shape == shape_ && each.top_k == top_k_;
    });
    if (found != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, found);
      return recordings_.front();
    }
    const Step step = placed_step();
    std::vector<Launch> launches = uploads(step);
    for (size_t n = split().first; n < split().end; ++n) planner_.add_launches(n, step, launches);
    std::ranges::copy(downloads(), std::back_inserter(launches));
    if (recordings_.size() == kMostRecordings * graph_.splits().size()) recordings_.pop_back();
    recordings_.push_front({step, split_, top_k_, device_->record(launches)});
    return recordings_.front();
  }

  /// For this step's arrays and top_k.
  void make_room() {
    if (const size_t bytes = Step(shape_, planner_.ropes(), 0).bytes; bytes > step_bytes_) {
      recordings_.clear();
      host_step_ = device_->allocate(2 * bytes, Place::host);
      device_step_ = device_->allocate(2 * bytes, Place::device);
      step_bytes_ = 2 * bytes;
    }
    if (top_k_.count == 0 || picked_.owner) return;
    peaks_ = allocate(options_.most_outputs * divide_up(graph_.width(top_k_.value), kSlice), Place::device);
    picked_ = allocate(options_.most_outputs * kLargestTopK * (1 + kSlice), Place::host);
  }

  std::vector<Launch> uploads(const Step& step) const {
    // A later split has the arrays already, but its list of launches must not be empty.
    std::vector<Launch> launches = {
        copy_launch(host_step_.address, device_step_.address, split_ == 0 ? step.bytes : 0)};
    for (const Value value : split().given)
      launches.push_back(copy_launch(on_host_.at(value).address, planner_.address(value), 4 * floats_of(value)));
    return launches;
  }

  std::vector<Launch> downloads() const {
    std::vector<Launch> launches;
    std::vector<Value> values = split().handed;
    if (split_ + 1 == graph_.splits().size()) values.insert(values.end(), graph_.kept().begin(), graph_.kept().end());
    for (const Value value : values) {
      if (floats_of(value) == 0) continue;
      if (top_k_.count == 0 || value != top_k_.value) {
        launches.push_back(copy_launch(planner_.address(value), on_host_.at(value).address, 4 * floats_of(value)));
        continue;
      }
      const size_t slices = divide_up(top_k_.columns, kSlice);
      for (const uint pass : {kFindPeaks, kPickSlices})
        launches.push_back({{Kernel::top_k, pass}, {slices, shape_.outputs}, top_k_places()});
    }
    return launches;
  }

  TopK top_k_places() const {
    return {.logits = planner_.address(top_k_.value),
            .peaks = peaks_.address,
            .numbers = picked_.address,
            .picked = picked_.address + 4 * options_.most_outputs * kLargestTopK,
            .width = static_cast<uint>(graph_.width(top_k_.value)),
            .columns = static_cast<uint>(top_k_.columns),
            .count = static_cast<uint>(std::min(top_k_.count, divide_up(top_k_.columns, kSlice)))};
  }

  /// Gives its seconds, with the cost of a submission of its own.
  double run_node(size_t node, const Step& step) {
    std::vector<Launch> launches;
    planner_.add_launches(node, step, launches);
    if (launches.empty()) return 0;
    const std::unique_ptr<Recording> recording = device_->record(launches);
    const Stopwatch stopwatch;
    if (offloads_) constants_.upload_node(node);
    recording->run();
    return stopwatch.seconds();
  }

  std::shared_ptr<Device> device_;
  const Graph& graph_;
  BackendOptions options_;
  bool offloads_;
  Constants constants_;
  Planner planner_;
  std::map<Value, Memory> on_host_;  ///< the given, the handed and the kept
  std::vector<Memory> cache_;
  ByKind<std::vector<Address>> pages_;
  std::vector<Launch> pending_;  ///< for before the next step
  Memory page_on_host_;

  Memory host_step_, device_step_;
  size_t step_bytes_ = 0;
  Memory peaks_, picked_;
  std::list<Recorded> recordings_;  ///< the latest first
  StepShape shape_;
  size_t split_ = 0;
  Batch::TopK top_k_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Backend> Gpu::make_backend(const Graph& graph, const BackendOptions& options) const {
  return std::make_unique<gpu::GpuBackend>(device_, graph, options, nullptr);
}

std::unique_ptr<Backend> Gpu::make_offloading_backend(const Graph& graph, const BackendOptions& options,
                                                      std::shared_ptr<ThreadPool> pool) const {
  return std::make_unique<gpu::GpuBackend>(device_, graph, options, std::move(pool));
}

}  // namespace infer
