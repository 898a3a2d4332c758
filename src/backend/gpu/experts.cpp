// Planning mixtures of experts. The routes stay on the device, so launches do not depend on them.
#include "backend/gpu/planner.h"

namespace infer::gpu {

Stage Planner::plan(const Route& op) {
  return [this, &op, bias = constants_.add(op.bias)](const Step& step, std::vector<Launch>& launches) {
    launches.push_back({{Kernel::choose},
                        {step.shape.rows_of(graph_.shape(op.logits))},
                        Choose{.logits = address(op.logits),
                               .bias = bias,
                               .outputs = address(op.output),
                               .experts = width(op.logits),
                               .count = static_cast<uint>(op.count),
                               .is_sigmoid = op.is_sigmoid,
                               .normalizes = op.normalizes,
                               .groups = static_cast<uint>(op.groups),
                               .open_groups = static_cast<uint>(op.open_groups),
                               .scale = op.scale}});
  };
}

/// With only what is constant.
Experts Planner::upload(std::span<const Linear> stack) {
  std::vector<Tensor> matrices;
  std::vector<float> bias;
  std::vector<float> scales;
  for (const Linear& linear : stack) {
    matrices.push_back(linear.weight);
    bias.insert(bias.end(), linear.bias.begin(), linear.bias.end());
    scales.push_back(linear.scale);
  }
  return {.weights = constants_.add(Tensor::stacked(std::move(matrices))),
          .bias = constants_.add(bias),
          .scales = constants_.add(scales),
          .rows = static_cast<uint>(stack[0].weight.rows())};
}

Stage Planner::plan(const ExpertMatmul& op) {
  const Experts matrices = upload(op.matrices);
  const Experts factors = op.factors.empty() ? Experts{} : upload(op.factors);
  const uint columns = matrices.weights.columns;
  const size_t shares = width(op.input) / columns;
  need(prepared, most_rows(op.input) * shares * round_up(columns, kGroup) * sizeof(float));
  if (op.sums) need(expert_results, most_rows(op.input) * op.slots * matrices.rows * sizeof(float));

  return [this, &op, matrices, factors, columns, shares](const Step& step, std::vector<Launch>& launches) {
    const size_t tokens = step.shape.rows_of(graph_.shape(op.input));
    const Address results = op.sums ? address(expert_results) : address(op.output);
    std::optional<uint> prepared_form;
    const auto multiply = [&](Experts all, const Linear& first, Activation activation, Address by) {
      const auto encoding = static_cast<uint>(first.weight.encoding);
      const uint form = is_float(encoding) ? kFloatRow : kByteRow;
      if (std::exchange(prepared_form, form) != form) {
        launches.push_back(
            {{Kernel::prepare, form},
             {shares, tokens},
             Preparation{.inputs = address(op.input), .outputs = address(prepared), .columns = columns}});
      }
      all.routes = address(op.routes);
      all.inputs = address(prepared);
      all.factors = by;
      all.outputs = results;
      all.slots = op.slots;
      all.tokens = tokens;
      all.shares_input = shares == 1;
      all.activation = number_of(activation);
      all.is_grouped = tokens * op.slots > op.matrices.size();
      launches.push_back({{Kernel::experts, encoding},
                          {divide_up(all.rows, kExpertRows), std::min(tokens * op.slots, op.matrices.size())},
                          all});
    };
    if (!op.factors.empty()) multiply(factors, op.factors[0], Activation::none, 0);
    multiply(matrices, op.matrices[0], op.activation, op.factors.empty() ? 0 : results);
    if (!op.sums) return;
    launches.push_back({{Kernel::blend},
                        {divide_up(matrices.rows, kNumbersInWorkgroup), tokens},
                        Blend{results, address(op.routes), address(op.residual), address(op.output), matrices.rows,
                              static_cast<uint>(op.slots)}});
  };
}

}  // namespace infer::gpu
