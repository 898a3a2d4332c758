#include "quantize/stage_runner.h"

#include <algorithm>
#include <numeric>

#include "base/memory.h"
#include "formats/transforms.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// The graph takes the pieces of a matrix in the order of its rows.
void substitute(Graph& graph, const Substitutes& substitutes) {
  std::map<std::pair<std::string, size_t>, size_t> rows_taken;
  graph.change_weights([&](Tensor& piece, size_t number, size_t count) {
    const auto found = substitutes.find(piece.name);
    if (found == substitutes.end()) return;
    Tensor whole = found->second;
    whole.shape = {whole.rows(), whole.columns()};
    const size_t rows = whole.rows() / count;
    size_t& taken = rows_taken[{piece.name, number}];
    piece = slice_rows(whole, number * rows + std::exchange(taken, taken + piece.rows()) % rows, piece.rows());
  });
}

bool fits_gpu(const Graph& graph, const BackendOptions& options, const Gpu& gpu) {
  const auto may_go = [&](const Graph::Node& node) {
    return gpu_obstacle(graph, node.op, gpu.info().largest_tensor).empty();
  };
  return options.most_tokens <= kLargestGpuBatch && std::ranges::all_of(graph.nodes(), may_go) &&
         gpu_needs(graph, options).fixed_bytes <= gpu.free_bytes() / 2;
}

}  // namespace

StageRunner::StageRunner(const Graph& graph, const Stage& stage, const std::vector<Value>& wanted,
                         const Substitutes& substitutes, const Sequences& text, Machine& machine)
    : part_(graph.part([&](size_t node) { return node >= stage.first && node < stage.end; })),
      outputs_(stage.outputs),
      options_{text.batch_tokens(), text.batch_tokens(),
               machine.is_exact ? CacheEncoding::f32 : CacheEncoding::any_16_bits, !machine.is_exact},
      machine_(machine) {
  substitute(part_, substitutes);
  for (size_t n = stage.first; n < stage.end; ++n) {
    for (const Value value : graph.nodes()[n].outputs) {
      const auto is_in = [&](const std::vector<Value>& values) { return std::ranges::count(values, value) > 0; };
      if ((is_in(wanted) || is_in(outputs_)) && !is_in(part_.kept())) part_.keep(value);
    }
  }
  is_on_gpu_ = !part_.nodes().empty() && machine.gpu && fits_gpu(part_, options_, *machine.gpu);
}

void StageRunner::run(const Sequences& sequences, const BatchValues& inputs) {
  inputs_ = &inputs;
  if (part_.nodes().empty()) return;
  if (is_on_gpu_) {
    is_on_gpu_ = machine_.try_on_gpu([&](const Gpu& gpu) {
      if (!backend_) backend_ = gpu.make_backend(part_, options_);
      step(*backend_, sequences);
    });
    if (is_on_gpu_) return;
    backend_.reset();
  }
  if (!backend_) backend_ = make_cpu_backend(part_, options_, machine_.isa, machine_.pool);
  step(*backend_, sequences);
}

void StageRunner::step(Backend& backend, const Sequences& sequences) {
  Batch batch{.tokens = {sequences.tokens.begin(), sequences.tokens.end()},
              .outputs = std::vector<size_t>(sequences.tokens.size())};
  std::iota(batch.outputs.begin(), batch.outputs.end(), 0);
  const size_t pages_each = divide_up(sequences.length, kPageTokens);
  std::vector<uint32_t> pages(sequences.count() * pages_each);
  std::iota(pages.begin(), pages.end(), 0);
  backend.reserve_pages({pages.size(), pages.size(), sequences.count()});
  for (size_t i = 0; i < sequences.count(); ++i) {
    batch.segments.push_back({.first_row = i * sequences.length,
                              .count = sequences.length,
                              .position = 0,
                              .pages = std::span(pages).subspan(i * pages_each, pages_each),
                              .state = static_cast<uint32_t>(i),
                              .is_long = sequences.length > longest_short_sequence(part_)});
  }
  for (const Value value : part_.splits().front().given) {
    if (const auto found = inputs_->find(value); found != inputs_->end()) backend.write(value, found->second.values);
  }
  backend.step(batch);
}

View StageRunner::operator[](Value value) const {
  if (const auto found = inputs_->find(value); found != inputs_->end()) return found->second.view();
  const std::span<const float> all = backend_->read(value);
  const size_t width = part_.width(value);
  return {all.data(), all.size() / width, width, width};
}

void StageRunner::hand_on(BatchValues& inputs) const {
  std::erase_if(inputs, [&](const auto& entry) { return std::ranges::count(outputs_, entry.first) == 0; });
  for (const Value value : outputs_) {
    if (!inputs.contains(value)) inputs.emplace(value, Matrix((*this)[value]));
  }
}

}  // namespace infer
