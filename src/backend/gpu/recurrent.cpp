// Planning the ops that carry a state from token to token.
#include "backend/gpu/planner.h"
#include "graph/costs.h"

namespace infer::gpu {
namespace {

/// Of a workgroup.
constexpr size_t kPoolColumns = 128;
constexpr uint kConvolveSlices = 32;

}  // namespace

Stage Planner::plan(const Pool& op) {
  const uint offset = add_to_page(kStates, state_numbers(graph_, op) * sizeof(float));
  return [this, &op, offset, bias = constants_.add(op.bias)](const Step& step, std::vector<Launch>& launches) {
    launches.push_back({{Kernel::pool},
                        {divide_up(width(op.output), kPoolColumns), step.shape.segments},
                        Pooling{step.recurrence(offset), step.positions, address(op.input), address(op.gates), bias,
                                address(op.output), width(op.input), width(op.output), static_cast<uint>(op.group)}});
  };
}

Stage Planner::plan(const Convolution& op) {
  const uint offset = add_to_page(kStates, state_numbers(graph_, op) * sizeof(float));
  return [this, &op, offset, taps = constants_.add(op.taps), bias = constants_.add(op.bias)](
             const Step& step, std::vector<Launch>& launches) {
    const auto length = static_cast<uint>(op.taps.size() / width(op.input));
    const uint slices = step.shape.longest_span < kConvolveSlices ? 1 : kConvolveSlices;
    launches.push_back({{Kernel::convolve},
                        {divide_up(width(op.input), kConvolveThreads / slices), step.shape.segments},
                        Convolve{.recurrence = step.recurrence(offset),
                                 .inputs = address(op.input),
                                 .taps = taps,
                                 .bias = bias,
                                 .own_taps = address(op.own_taps),
                                 .outputs = address(op.output),
                                 .columns = width(op.input),
                                 .tap_count = length,
                                 .activation = number_of(op.activation),
                                 .heads = op.own_taps ? width(*op.own_taps) / length : 1,
                                 .slices = slices}});
  };
}

Stage Planner::plan(const LinearAttention& op) {
  const uint offset = add_to_page(kStates, round_up(op.key_size, 16) * width(op.values) * sizeof(float));
  return [this, &op, offset, rates = constants_.add(op.rates), skips = constants_.add(op.skips)](
             const Step& step, std::vector<Launch>& launches) {
    const auto heads = static_cast<uint>(op.rates.size());
    const auto key_size = static_cast<uint>(op.key_size);
    launches.push_back({{Kernel::linear},
                        {divide_up(width(op.values) / heads, kLinearFeatures), heads, step.shape.segments},
                        Scan{.recurrence = step.recurrence(offset),
                             .queries = address(op.queries),
                             .keys = address(op.keys),
                             .values = address(op.values),
                             .decays = address(op.decays),
                             .strengths = address(op.strengths),
                             .rates = rates,
                             .skips = skips,
                             .outputs = address(op.output),
                             .key_heads = width(op.keys) / key_size,
                             .key_size = key_size,
                             .heads = heads,
                             .value_size = width(op.values) / heads,
                             .neighbours_share = op.neighbours_share}});
    launches.back().work = 4 * kWorkOfReading * step.shape.tokens * key_size * width(op.values);
  };
}

}  // namespace infer::gpu
