#include "quantize/estimate.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "quantize/factor.h"
#include "quantize/sensitivity.h"

namespace infer {
namespace {

/// Multiply-adds in a second, on the machine's GPU if it has one.
double product_rate(Machine& machine, size_t size) {
  Matrix rows(size, size);
  std::ranges::fill(rows.values, 1.0F);
  Matrix sums(size, size);
  Factor factor(rows.view(), machine);
  double least = INFINITY;
  for (int round = 0; round < 3; ++round) {
    const Stopwatch stopwatch;
    factor.add_products(rows.view(), sums.view());
    least = std::min(least, stopwatch.seconds());
  }
  return static_cast<double>(size * size * size) / least;
}

/// Of one layer. Products are in multiply-adds for each token.
struct LayerSizes {
  LayerSizes(const StagedModel& model, const Stage& layer, size_t tokens) {
    for (const Value value : layer.inputs) carried += model.graph.width(value);
    for (size_t n = layer.first; n < layer.end; ++n) {
      for (const Value value : model.graph.nodes()[n].outputs) values += model.graph.width(value);
    }
    for (const Use& use : model.uses(layer)) {
      const uint64_t each = use.rows() * use.columns();
      weights += each * use.matrices();
      const uint64_t hessian = InputMoments::bytes(use, model.graph, tokens);
      hessians += hessian;
      rounding = std::max<uint64_t>(
          rounding,
          use.columns() * use.columns() * sizeof(float) +
              (use.table == nullptr && layer.end < model.graph.nodes().size() ? 3 * each * sizeof(float) : 0));
      if (use.table != nullptr) continue;
      held_weights += each * use.matrices();
      products += each * use.slots();
      statistics += use.columns() * use.columns() / 2;
      for (const size_t rows :
           layer.end < model.graph.nodes().size() ? band_sizes(use, model.graph) : std::vector<size_t>()) {
        bands += rows * rows;
        statistics += rows * rows / 2;
      }
    }
  }

  uint64_t carried = 0, values = 0;  ///< for each token
  uint64_t weights = 0, held_weights = 0, bands = 0;
  uint64_t products = 0, statistics = 0;
  uint64_t hessians = 0, rounding = 0;  ///< in bytes
};

}  // namespace

CalibrationNeeds calibration_needs(const StagedModel& model, const CalibrationSize& size, Machine& machine) {
  // What else a token's value, and a weight, take, in the time of that many multiply-adds on the CPU.
  constexpr double kEachValue = 350;
  constexpr double kEachWeight = 40000;
  constexpr uint64_t kProgramBytes = 150'000'000;
  const uint64_t tokens = size.chunks * size.length;
  const uint64_t gradient_tokens = std::min(size.chunks, size.effort.gradient_chunks) * size.length;
  const uint64_t batch = std::min(tokens, uint64_t{kBatchTokens});
  const double passes = size.effort.corrects ? 3.4 : 1;
  const auto texts = static_cast<uint64_t>(size.effort.corrects ? 2 : 1);
  double products = 0;
  double rest = 0;
  CalibrationNeeds needs = {0, size.writes_text ? kWritingCacheBytes : 0, 0};
  uint64_t widest = 0;
  for (const Stage& stage : layers_of(model.graph)) {
    const LayerSizes layer(model, stage, tokens);
    const bool is_head = stage.end == model.graph.nodes().size();
    products += gradient_tokens * (2.7 * layer.products + layer.statistics) + tokens * layer.statistics +
                tokens * layer.products * ((is_head ? 0 : passes) + (size.writes_text ? 3 : 0));
    rest += kEachValue * layer.values * (4 * gradient_tokens + (is_head ? 0 : tokens * passes)) +
            kEachWeight * layer.weights;
    // A layer's weights are there as they were read, and twice in 8 bits.
    const uint64_t fixed =
        3 * layer.held_weights + layer.hessians + sizeof(float) * (layer.bands + 2 * batch * layer.values);
    const uint64_t text = sizeof(float) * layer.carried * std::max(2 * gradient_tokens, texts * tokens);
    needs.memory_bytes = std::max(needs.memory_bytes, fixed + std::max(layer.rounding, layer.held_weights) + text);
    needs.disk_bytes += 2 * std::max(layer.carried * gradient_tokens, layer.bands);
    widest = std::max(widest, text);
  }
  needs.disk_bytes += 2 * widest;
  needs.memory_bytes += needs.memory_bytes / 6 + kProgramBytes;  // the allocator keeps some of what is freed
  const size_t sample = products > 1e11 ? 1024 : 128;
  const double rate = product_rate(machine, sample);
  std::optional<Gpu> gpu = std::exchange(machine.gpu, std::nullopt);
  needs.seconds = products / rate + rest / (gpu ? product_rate(machine, sample) : rate);
  machine.gpu = std::move(gpu);
  return needs;
}

}  // namespace infer
