// Planning products: which matrices are bundled, and what prepares their inputs.
#include "backend/gpu/planner.h"
#include "base/memory.h"

namespace infer::gpu {

struct Planner::ProductPlan {
  struct Matrix {
    Encoding encoding;
    Projection projection;  ///< without the addresses of values
    std::optional<Value> residual;
    Value output;
  };

  Value input;
  Preparation preparation;
  std::vector<Matrix> matrices;  ///< if gated, the factor and then the gate
  bool is_gated;
};

Stage Planner::plan(const Matmul& op) { return plan_products(op.input, op.projections, false); }

Stage Planner::plan(const GatedMatmul& op) {
  const Matmul::Projection both[] = {{.linear = op.up, .output = op.output},
                                     {.linear = op.gate, .activation = op.activation, .output = op.output}};
  return plan_products(op.input, both, true);
}

Stage Planner::plan_products(Value input, std::span<const Matmul::Projection> projections, bool is_gated) {
  const Norm* norm = fused<Norm>(input);
  const size_t columns = graph_.width(input);
  ProductPlan plan = {norm != nullptr ? norm->input : input,
                      norm != nullptr ? preparation(*norm) : Preparation{.columns = static_cast<uint>(columns)},
                      {},
                      is_gated};
  size_t lines = 0;
  for (const Matmul::Projection& each : projections) {
    lines += round_up(each.linear.weight.rows(), kLargeTile);
    plan.matrices.push_back({each.linear.weight.encoding,
                             {.weights = constants_.add(each.linear.weight),
                              .bias = constants_.add(each.linear.bias),
                              .scale = each.linear.scale,
                              .activation = number_of(each.activation)},
                             each.residual,
                             each.output});
  }
  need(prepared, round_up(most_rows(input), kLargeTile) * round_up(columns, kHalfColumns) * sizeof(float));
  need(partials, partial_bytes(most_rows(input), lines, columns));
  need(token_scales, most_rows(input) * sizeof(float));
  return [this, plan](const Step& step, std::vector<Launch>& launches) {
    add_products(plan, step.shape.rows_of(graph_.shape(plan.input)), launches);
  };
}

void Planner::add_products(const ProductPlan& plan, size_t tokens, std::vector<Launch>& launches) const {
  Preparation inputs = plan.preparation;
  inputs.inputs = address(plan.input);
  inputs.outputs = address(prepared);
  inputs.token_scales = address(token_scales);
  std::optional<uint> prepared_form;
  for (size_t next = 0; next < plan.matrices.size();) {
    const Method method = method_for(plan.matrices[next].encoding, tokens, inputs, traits_);
    Bundle bundle = {method,
                     {.inputs = method.form ? inputs.outputs : inputs.inputs,
                      .token_scales = inputs.token_scales,
                      .gain = inputs.gain,
                      .partials = address(partials),
                      .epsilon = inputs.epsilon,
                      .tokens = static_cast<uint>(tokens)}};
    const auto fits = [&](Encoding encoding) {
      if (bundle.encodings.empty()) return true;
      if (bundle.encodings.size() == kMostProjections || (plan.is_gated && method.kernel == Kernel::tile)) return false;
      return encoding == bundle.encodings.back() ||
             (!plan.is_gated && traits_.overlaps && method_for(encoding, tokens, inputs, traits_) == method);
    };
    Projection* const projections = bundle.product.projections;
    for (; next < plan.matrices.size() && fits(plan.matrices[next].encoding); ++next) {
      const ProductPlan::Matrix& matrix = plan.matrices[next];
      Projection& projection = projections[bundle.encodings.size()] = matrix.projection;
      projection.residual = address(matrix.residual);
      projection.outputs = address(matrix.output);
      bundle.encodings.push_back(matrix.encoding);
    }
    if (plan.is_gated && bundle.encodings.size() == 2) {
      bundle.product.is_gated = 1;
      std::swap(projections[0], projections[1]);
      bundle.encodings.pop_back();
    } else if (plan.is_gated && next == 2) {
      projections[0].factor = projections[0].outputs;
    }
    if (method.form && std::exchange(prepared_form, method.form) != method.form)
      launches.push_back({method.preparer(), {1, tokens}, inputs});
    add_bundle(bundle, traits_, launches);
  }
}

}  // namespace infer::gpu
