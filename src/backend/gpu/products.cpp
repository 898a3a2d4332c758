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
  size_t lines = 0;  ///< the rows of all, in whole large tiles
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
  for (const Matmul::Projection& each : projections) {
    plan.lines += round_up(each.linear.weight.rows(), kLargeTile);
    plan.matrices.push_back({each.linear.weight.encoding,
                             {.weights = constants_.add(each.linear.weight),
                              .bias = constants_.add(each.linear.bias),
                              .scale = each.linear.scale,
                              .activation = number_of(each.activation)},
                             each.residual,
                             each.output});
  }
  need(prepared, round_up(most_rows(input), kLargeTile) * round_up(columns, kHalfColumns) * sizeof(float));
  need(token_scales, most_rows(input) * sizeof(float));
  return [this, plan](const Step& step, std::vector<Launch>& launches) { add_products(plan, step.shape, launches); };
}

void Planner::add_products(const ProductPlan& plan, const StepShape& shape, std::vector<Launch>& launches) const {
  const size_t tokens = shape.rows_of(graph_.shape(plan.input));
  const auto method_of = [&](Encoding encoding) {
    return shape.decodes ? decode_method(encoding, tokens, plan.preparation, traits_)
                         : prefill_method(encoding, tokens, plan.lines, traits_);
  };
  Preparation inputs = plan.preparation;
  inputs.inputs = address(plan.input);
  inputs.outputs = address(prepared);
  inputs.token_scales = address(token_scales);
  std::optional<uint> prepared_form;
  for (size_t next = 0; next < plan.matrices.size();) {
    const Method method = method_of(plan.matrices[next].encoding);
    Bundle bundle = {method,
                     {.inputs = method.form ? inputs.outputs : inputs.inputs,
                      .token_scales = method.has_token_scales() ? inputs.token_scales : 0,
                      .gain = method.form ? 0 : inputs.gain,
                      .epsilon = inputs.epsilon,
                      .tokens = static_cast<uint>(tokens)}};
    const auto fits = [&](Encoding encoding) {
      if (bundle.encodings.empty()) return true;
      if (bundle.encodings.size() == kMostProjections || (plan.is_gated && method.kernel == Kernel::tile)) return false;
      return encoding == bundle.encodings.back() ||
             (!plan.is_gated && traits_.overlaps && method_of(encoding) == method);
    };
    Projection* const projections = bundle.product.projections;
    for (; next < plan.matrices.size() && fits(plan.matrices[next].encoding); ++next) {
      const ProductPlan::Matrix& matrix = plan.matrices[next];
      Projection& projection = projections[bundle.encodings.size()] = matrix.projection;
      projection.residual = address(matrix.residual);
      projection.outputs = address(matrix.output);
      // It is unused, but newer versions of lavapipe load what all lanes share even in a branch that none takes.
      projection.scales = inputs.token_scales;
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
