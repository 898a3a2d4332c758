// Planning mixtures of experts. The routes stay on the device, so launches do not depend on them.
#include <algorithm>

#include "backend/gpu/planner.h"

namespace infer::gpu {
namespace {

/// Of a Queue, whatever the routes are.
size_t most_tiles(size_t slots, size_t experts, size_t tile) { return slots / tile + std::min(slots, experts); }

/// The tokens that a tile is chosen for: more than the mean, since experts differ.
size_t usual_tokens(size_t slots, size_t experts) {
  return std::max<size_t>(divide_up(3 * slots, 2 * experts), kFewTokens);
}

}  // namespace

struct Planner::ExpertPlan {
  struct Stack {
    Encoding encoding;
    Experts known;  ///< without the addresses of values
  };

  const ExpertMatmul& op;
  std::vector<Stack> stacks;  ///< the factors first
  uint columns;
  bool shares_input;
  Address results = 0;

  Projection projection_of(const Stack& stack) const {
    Projection projection = {.weights = stack.known.weights,
                             .bias = stack.known.bias,
                             .outputs = results,
                             .scales = stack.known.scales,
                             .activation = stack.known.activation};
    projection.weights.rows = stack.known.rows;
    return projection;
  }

  /// Adds the projections to a product. Factors of another encoding need a product of their own, which comes first.
  std::vector<std::pair<Encoding, Product>> products(Product product) const {
    std::vector<std::pair<Encoding, Product>> all;
    const bool are_apart = stacks.front().encoding != stacks.back().encoding;
    // The second may be unused, but newer versions of lavapipe load its scale even in a branch that no lane takes.
    product.projections[0] = product.projections[1] = projection_of(stacks.front());
    if (are_apart) all.emplace_back(stacks.front().encoding, product);
    product.is_gated = stacks.size() == 2 && !are_apart;
    product.projections[0] = projection_of(stacks.back());
    product.projections[0].factor = are_apart ? results : 0;
    all.emplace_back(stacks.back().encoding, product);
    return all;
  }
};

Stage Planner::plan(const Route& op) {
  return [this, &op, bias = constants_.add(op.bias)](const Step& step, std::vector<Launch>& launches) {
    launches.push_back({{Kernel::choose},
                        {step.shape.rows_of(graph_.shape(op.logits))},
                        Choose{.logits = address(op.logits),
                               .bias = bias,
                               .preset = address(op.preset),
                               .outputs = address(op.output),
                               .experts = width(op.logits),
                               .count = static_cast<uint>(op.count),
                               .scoring = static_cast<uint>(op.scoring),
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
  const auto columns = static_cast<uint>(op.matrices[0].weight.columns());
  const auto rows = static_cast<uint>(op.matrices[0].weight.rows());
  ExpertPlan known = {op, {}, columns, width(op.input) == columns};
  if (!op.factors.empty()) known.stacks.push_back({op.factors[0].weight.encoding, upload(op.factors)});
  known.stacks.push_back({op.matrices[0].weight.encoding, upload(op.matrices)});
  known.stacks.back().known.activation = number_of(op.activation);

  const size_t most_slots = most_rows(op.input) * op.slots;
  const size_t most_places = most_tiles(most_slots, op.matrices.size(), kLargeTile) * kLargeTile + kLargeTile;
  need(prepared, most_rows(op.input) * (width(op.input) / columns) * round_up(columns, kGroup) * sizeof(float));
  need(prepared, most_places * round_up(columns, kHalfColumns) * sizeof(uint16_t));
  need(token_scales, most_places * sizeof(float));
  need(queue, 3 * most_places * sizeof(uint));
  if (op.sums) need(expert_results, most_slots * rows * sizeof(float));

  return [this, &op, known, rows](const Step& step, std::vector<Launch>& launches) {
    ExpertPlan plan = known;
    plan.results = op.sums ? address(expert_results) : address(op.output);
    const size_t tokens = step.shape.rows_of(graph_.shape(op.input));
    const size_t experts = op.matrices.size();
    const auto method_of = [&](const ExpertPlan::Stack& stack) {
      return prefill_method(stack.encoding, usual_tokens(tokens * op.slots, experts), experts * rows, traits_);
    };
    const Method method = method_of(plan.stacks.front());
    if (!step.shape.decodes && experts <= kMostExperts && method.has_large_tiles() &&
        method == method_of(plan.stacks.back())) {
      add_queued_experts(plan, tokens, method, launches);
    } else if (tokens * op.slots <= experts && plan.columns <= kMostFusedColumns && !traits_.decodes_floats()) {
      add_streamed_experts(plan, tokens * op.slots, launches);
    } else {
      add_grouped_experts(plan, tokens, step.shape.decodes && traits_.decodes_floats(), launches);
    }
    if (!op.sums) return;
    launches.push_back({{Kernel::blend},
                        {divide_up(rows, kNumbersInWorkgroup), tokens},
                        Blend{plan.results, address(op.routes), address(op.residual), address(op.output), rows,
                              static_cast<uint>(op.slots)}});
  };
}

/// Each slot reads its own expert. The bits are those of `experts`, which reads each expert once.
void Planner::add_streamed_experts(const ExpertPlan& plan, size_t slots, std::vector<Launch>& launches) const {
  const ExpertMatmul& op = plan.op;
  const Preparation inputs = {.inputs = address(op.input), .outputs = address(prepared), .columns = plan.columns};
  const Product common = {.routes = {address(op.routes), static_cast<uint>(op.slots), plan.shares_input},
                          .tokens = static_cast<uint>(slots)};
  for (auto [encoding, product] : plan.products(common)) {
    Method method = {Kernel::stream, kRouted, std::nullopt, 1};
    if (is_float(static_cast<uint>(encoding))) method.form = kFloatRow;
    if (method.form) launches.push_back({method.preparer(), {1, plan.shares_input ? slots / op.slots : slots}, inputs});
    product.inputs = method.form ? inputs.outputs : inputs.inputs;
    add_bundle({method, product, {encoding}}, traits_, launches);
  }
}

void Planner::add_grouped_experts(const ExpertPlan& plan, size_t tokens, bool takes_floats,
                                  std::vector<Launch>& launches) const {
  const ExpertMatmul& op = plan.op;
  std::optional<uint> prepared_form;
  Address factors = 0;
  for (const ExpertPlan::Stack& stack : plan.stacks) {
    const auto encoding = static_cast<uint>(stack.encoding);
    const uint form = is_float(encoding) ? kFloatRow : kByteRow;
    if (!takes_floats && std::exchange(prepared_form, form) != form) {
      launches.push_back(
          {{Kernel::prepare, form},
           {plan.shares_input ? 1 : op.slots, tokens},
           Preparation{.inputs = address(op.input), .outputs = address(prepared), .columns = plan.columns}});
    }
    Experts all = stack.known;
    all.routes = address(op.routes);
    all.inputs = takes_floats ? address(op.input) : address(prepared);
    all.factors = std::exchange(factors, plan.results);
    all.outputs = plan.results;
    all.slots = op.slots;
    all.tokens = tokens;
    all.shares_input = plan.shares_input;
    launches.push_back({{takes_floats ? Kernel::float_experts : Kernel::experts, encoding},
                        {divide_up(all.rows, takes_floats ? kFloatStreamRows : kExpertRows),
                         takes_floats ? tokens * op.slots : op.matrices.size()},
                        all});
    launches.back().work = kWorkOfReading * all.rows * plan.columns * tokens * op.slots;
  }
}

void Planner::add_queued_experts(const ExpertPlan& plan, size_t tokens, const Method& method,
                                 std::vector<Launch>& launches) const {
  const ExpertMatmul& op = plan.op;
  const auto tiles = static_cast<uint>(most_tiles(tokens * op.slots, op.matrices.size(), method.tokens));
  const auto places = static_cast<uint>(tiles * method.tokens);
  const Queue lists = {address(queue), address(queue) + places * sizeof(uint),
                       address(queue) + places * sizeof(uint) * 2};
  launches.push_back(
      {{Kernel::enqueue},
       {},
       Enqueue{lists, address(op.routes), static_cast<uint>(op.matrices.size()), static_cast<uint>(op.slots),
               static_cast<uint>(tokens), static_cast<uint>(method.tokens), tiles}});
  launches.push_back({method.preparer(),
                      {op.slots, tokens},
                      Preparation{.inputs = address(op.input),
                                  .outputs = address(prepared),
                                  .token_scales = address(token_scales),
                                  .places = lists.places,
                                  .columns = plan.columns,
                                  .shares_input = plan.shares_input}});

  const Product common = {
      .queue = lists, .inputs = address(prepared), .token_scales = address(token_scales), .tokens = places};
  for (const auto& [encoding, product] : plan.products(common))
    add_bundle({method, product, {encoding}}, traits_, launches);
}

}  // namespace infer::gpu
