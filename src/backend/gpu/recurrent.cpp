// Planning the ops that carry a state from token to token.
#include "backend/gpu/planner.h"
#include "graph/costs.h"

namespace infer::gpu {

Stage Planner::plan(const Convolution& op) {
  constexpr size_t kColumns = 128;  // of a workgroup
  const uint offset = add_to_page(kStates, state_numbers(graph_, op) * sizeof(float));
  return [this, &op, offset, taps = constants_.add(op.taps), bias = constants_.add(op.bias)](
             const Step& step, std::vector<Launch>& launches) {
    launches.push_back({{Kernel::convolve},
                        {divide_up(width(op.input), kColumns), step.shape.segments},
                        Convolve{.recurrence = step.recurrence(offset),
                                 .inputs = address(op.input),
                                 .taps = taps,
                                 .bias = bias,
                                 .outputs = address(op.output),
                                 .columns = width(op.input),
                                 .tap_count = static_cast<uint>(op.taps.size() / width(op.input)),
                                 .activation = number_of(op.activation)}});
  };
}

Stage Planner::plan(const DeltaRule& op) {
  const uint offset = add_to_page(kStates, round_up(op.key_size, 16) * width(op.values) * sizeof(float));
  return [this, &op, offset, rates = constants_.add(op.rates)](const Step& step, std::vector<Launch>& launches) {
    const auto heads = static_cast<uint>(op.rates.size());
    const auto key_size = static_cast<uint>(op.key_size);
    launches.push_back({{Kernel::delta},
                        {divide_up(width(op.values) / heads, kDeltaFeatures), heads, step.shape.segments},
                        Delta{.recurrence = step.recurrence(offset),
                              .queries = address(op.queries),
                              .keys = address(op.keys),
                              .values = address(op.values),
                              .decays = address(op.decays),
                              .strengths = address(op.strengths),
                              .rates = rates,
                              .outputs = address(op.output),
                              .key_heads = width(op.keys) / key_size,
                              .key_size = key_size,
                              .heads = heads,
                              .value_size = width(op.values) / heads}});
  };
}

}  // namespace infer::gpu
