// Planning products: which kernel suits the number of tokens, and which matrices share a launch.
#include <algorithm>

#include "backend/gpu/planner.h"
#include "base/memory.h"

namespace infer::gpu {
namespace {

/// Up to here, reading the weights twice is faster than tiles.
constexpr size_t kMostStreamed = 2 * kStreamTokens;

struct Method {
  Variant variant;
  std::optional<uint> form;  ///< of the inputs, unless the kernel prepares them
  size_t tile;               ///< tokens of a workgroup, and unless it streams also rows
};

Method method_for(uint encoding, size_t tokens, size_t rows, const Preparation& inputs, const Traits& traits) {
  const uint form = is_float(encoding) ? kFloatRow : kByteRow;
  if (tokens == 1) {
    const bool fuses =
        form == kByteRow && inputs.columns <= kMostFusedColumns && inputs.is_centered == 0 && inputs.bias == 0;
    return fuses ? Method{{Kernel::stream, encoding, kFused}, {}, 1} : Method{{Kernel::stream, encoding, 1}, form, 1};
  }
  if (tokens <= kMostStreamed) return {{Kernel::stream, encoding, kStreamTokens}, form, kStreamTokens};
  // Halves would lose what single precision was chosen for.
  if (encoding == kF32 || traits.matrices == Traits::Matrices::none) return {{Kernel::tile, encoding}, form, kTile};
  if (traits.matrices == Traits::Matrices::cooperative) return {{Kernel::cooperative, encoding}, kHalfRow, kLargeTile};
  const size_t large_tiles = divide_up(rows, kLargeTile) * divide_up(tokens, kLargeTile);
  const uint tile = tokens > 2 * kSmallTile && 3 * large_tiles >= traits.multiprocessors ? kLargeTile : kSmallTile;
  return {{Kernel::tensor_product, encoding, tile}, kHalfRow, tile};
}

/// Streaming workgroups all run at once, so each matrix gets its share of the device. Gives their number.
size_t divide_workgroups(std::span<Projection> projections, size_t rows, const Method& method, const Traits& traits) {
  size_t total = 0;
  for (Projection& projection : projections) {
    const size_t own = projection.weights.rows;
    projection.first_workgroup = total;
    total += projection.workgroups =
        method.variant.kernel == Kernel::stream
            ? std::clamp<size_t>(2 * traits.multiprocessors * own / rows, 1, divide_up(own, 2))
            : divide_up(own, method.tile);
  }
  return total;
}

}  // namespace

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
  for (const Matmul::Projection& each : projections) {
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
  for (size_t first = 0, count = 0; first < plan.matrices.size(); first += count) {
    const Encoding encoding = plan.matrices[first].encoding;
    Product product = {.token_scales = inputs.token_scales,
                       .gain = inputs.gain,
                       .epsilon = inputs.epsilon,
                       .tokens = static_cast<uint>(tokens)};
    const size_t most = !plan.is_gated ? kMostProjections : tokens <= kMostStreamed ? 2 : 1;
    size_t rows = 0;
    for (count = 0; count < most && first + count < plan.matrices.size(); ++count) {
      const ProductPlan::Matrix& matrix = plan.matrices[first + count];
      if (matrix.encoding != encoding) break;
      Projection& projection = product.projections[count] = matrix.projection;
      projection.residual = address(matrix.residual);
      projection.outputs = address(matrix.output);
      rows += projection.weights.rows;
    }
    product.is_gated = plan.is_gated && count == 2;
    if (product.is_gated != 0) {
      std::swap(product.projections[0], product.projections[1]);
      rows /= 2;
    } else if (plan.is_gated && first == 1) {
      product.projections[0].factor = product.projections[0].outputs;
    }

    const Method method = method_for(static_cast<uint>(encoding), tokens, rows, inputs, traits_);
    if (method.form && std::exchange(prepared_form, method.form) != method.form)
      launches.push_back({{Kernel::prepare, *method.form}, {1, tokens}, inputs});
    product.inputs = method.form ? inputs.outputs : inputs.inputs;
    const std::span written(product.projections, count - product.is_gated);
    const size_t workgroups = divide_workgroups(written, rows, method, traits_);
    launches.push_back({method.variant, {workgroups, divide_up(tokens, method.tile)}, product});
  }
}

}  // namespace infer::gpu
