#include "quantize/estimate.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "quantize/packed_operand.h"
#include "quantize/sensitivity.h"

namespace infer {
namespace {

// What else a token's value takes, and the search for a weight's level, in the time of that many float multiply-adds.
constexpr double kEachValue = 150;
constexpr uint64_t kEachWeight = 3000;

/// Multiply-adds in a second.
struct ProductRates {
  ProductRates(Machine& machine, size_t size) {
    Matrix rows(size, size);
    std::ranges::fill(rows.values, 1.0F);
    Matrix sums(size, size);
    const auto rate_of = [&](const auto& multiply) {
      double least = INFINITY;
      for (int round = 0; round < 3; ++round) {
        const Stopwatch stopwatch;
        multiply();
        least = std::min(least, stopwatch.seconds());
      }
      return static_cast<double>(size * size * size) / least;
    };
    PackedOperand operand(rows.view(), machine);
    packed = rate_of([&] { operand.add_products(rows.view(), sums.view()); });
    floats = rate_of([&] {
      add_products(rows.view(), rows.view(), 1, sums.view(), Part::whole, machine.kernels, machine.pool.get());
    });
  }

  double packed;  ///< in 8 bits, or on the machine's GPU
  double floats;  ///< on the CPU
};

/// Of one layer. Products are in multiply-adds for each token.
struct LayerSizes {
  LayerSizes(const StagedModel& model, const Stage& layer, size_t tokens) {
    for (const Value value : layer.inputs) carried += model.graph.width(value);
    for (size_t n = layer.first; n < layer.end; ++n) {
      for (const Value value : model.graph.nodes()[n].outputs) values += model.graph.width(value);
    }
    for (const Use& use : model.uses(layer)) {
      const uint64_t each = use.rows() * use.columns();
      rounding_work += each * use.matrices() * (kEachWeight + use.columns());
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
  uint64_t held_weights = 0, bands = 0;
  uint64_t rounding_work = 0;  ///< in float multiply-adds
  uint64_t products = 0, statistics = 0;
  uint64_t hessians = 0, rounding = 0;  ///< in bytes
};

}  // namespace

CalibrationNeeds calibration_needs(const StagedModel& model, const CalibrationSize& size, Machine& machine) {
  constexpr uint64_t kProgramBytes = 150'000'000;
  const uint64_t tokens = size.chunks * size.length;
  const uint64_t gradient_tokens = std::min(size.chunks, size.effort.gradient_chunks) * size.length;
  const uint64_t batch = std::min(tokens, uint64_t{kBatchTokens});
  const double passes = size.effort.corrects ? 3 : 1;
  const auto texts = static_cast<uint64_t>(size.effort.corrects ? 2 : 1);
  double products = 0;
  double exact_products = 0;  // the original model's, beside the rounded one
  double rest = 0;
  CalibrationNeeds needs = {0, size.writes_text ? kWritingCacheBytes : 0, 0};
  uint64_t widest = 0;
  for (const Stage& stage : layers_of(model.graph)) {
    const LayerSizes layer(model, stage, tokens);
    const bool is_head = stage.end == model.graph.nodes().size();
    products += gradient_tokens * (2.7 * layer.products + layer.statistics) + tokens * layer.statistics +
                tokens * layer.products * ((is_head ? 0 : texts) + (size.writes_text ? 3 : 0));
    if (size.effort.corrects && !is_head) exact_products += tokens * layer.products;
    rest += kEachValue * layer.values * (4 * gradient_tokens + (is_head ? 0 : tokens * passes)) + layer.rounding_work;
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
  const ProductRates rates(machine, products > 1e11 ? 1024 : 128);
  needs.seconds =
      products / rates.packed + exact_products / (machine.gpu ? rates.packed : rates.floats) + rest / rates.floats;
  return needs;
}

}  // namespace infer
