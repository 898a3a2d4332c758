#include "graph/graph.h"

#include <algorithm>

#include "base/error.h"

namespace infer {
namespace {

/// Each token has a row of this many.
constexpr size_t kMostChosenGroups = 1 << 16;

void require(bool holds, std::string_view what) {
  if (!holds) throw Error("the model's sizes do not fit together: {}", what);
}

void require_plain(Activation activation) {
  require(activation <= Activation::exact_gelu, "a product and its activation");
}

Tensor transposed(const Tensor& factor) {
  const std::vector<float> rows = factor.decode_all();
  std::vector<float> columns(rows.size());
  for (size_t i = 0; i < rows.size(); ++i)
    columns[i % factor.columns() * factor.rows() + i / factor.columns()] = rows[i];
  return Tensor::of_floats(factor.name, {factor.columns(), factor.rows()}, std::move(columns));
}

}  // namespace

Value Graph::new_value(ValueShape shape) {
  values_.push_back(shape);
  return Value{values_.size() - 1};
}

Value Graph::add_given(size_t width) { return splits_.front().given.emplace_back(new_value({width, false})); }

void Graph::add_node(Op op, std::vector<Value> inputs, std::vector<Value> outputs) {
  nodes_.push_back({std::move(op), std::move(inputs), std::move(outputs), layer_});
  splits_.back().end = nodes_.size();
}

template <class OneOutput>
Value Graph::append(OneOutput op, ValueShape shape, std::vector<Value> inputs) {
  const Value output = op.output = new_value(shape);
  add_node(Op(std::move(op)), std::move(inputs), {output});
  return output;
}

Graph::ValueShape Graph::shape_after(const Linear& linear, Value input) const {
  require(linear.weight.columns() == width(input), "a matrix and its input");
  require(linear.bias.empty() || linear.bias.size() == linear.weight.rows(), "a matrix and its bias");
  return {linear.weight.rows(), shape(input).selected};
}

void Graph::add_residual(const std::optional<Value>& residual, ValueShape sum, std::vector<Value>& inputs) const {
  if (!residual) return;
  require(width(*residual) == sum.width && shape(*residual).selected == sum.selected, "a result and its residual");
  inputs.push_back(*residual);
}

/// Those that are given, for an op that mixes tokens.
std::vector<Value> Graph::of_all_tokens(std::initializer_list<std::optional<Value>> inputs) const {
  std::vector<Value> given;
  for (const std::optional<Value>& input : inputs) {
    if (!input) continue;
    require(!shape(*input).selected, "tokens are mixed after the rows were selected");
    given.push_back(*input);
  }
  return given;
}

std::vector<Value> Graph::inputs_of(const Streams& streams, std::initializer_list<std::optional<Value>> others) const {
  std::vector<Value> inputs = {streams.first};
  if (streams.rest) inputs.push_back(*streams.rest);
  for (const Value input : inputs) require(width(input) % streams.size == 0, "a value and its streams");
  for (const std::optional<Value>& other : others) {
    if (other) inputs.push_back(*other);
  }
  for (const Value input : inputs) require(shape(input).selected == shape(streams.first).selected, "the streams' rows");
  return inputs;
}

Value Graph::scale_by_adapters(Value narrow, const LowRank& term) {
  Value scales = add(SelectColumns{*adapter_scales_, {}, term.adapters});
  if (shape(narrow).selected) scales = add(SelectRows{scales});
  return add(Elementwise{.input = narrow, .scale = term.scale, .factor = scales});
}

Value Graph::add(Embed op, const std::optional<LowRank>& change) {
  if (change && adapter_scales_) {
    const Value narrow = add(Embed{.table = change->b, .by_position = op.by_position, .scale = op.scale});
    op.residual =
        add(Matmul{scale_by_adapters(narrow, *change), {{{transposed(change->a)}, Activation::none, op.residual}}})
            .front();
  }
  const ValueShape result = {op.table.columns(), false};
  std::vector<Value> inputs;
  add_residual(op.residual, result, inputs);
  return append(std::move(op), result, inputs);
}

Value Graph::add(NgramEmbed op) {
  for (const NgramEmbed::Hash& hash : op.hashes) {
    require(hash.tokens <= op.multipliers.size(), "an n-gram and its multipliers");
    require(hash.rows > 0 && hash.rows <= op.table.rows() && hash.first_row <= op.table.rows() - hash.rows,
            "the n-grams and their table");
  }
  require(!op.hashes.empty() && op.multipliers.size() >= 2, "n-grams of one token");
  const ValueShape result = {op.hashes.size() * op.table.columns(), false};
  return append(std::move(op), result, {});
}

Value Graph::add(Norm op) {
  const Value input = op.input;
  if (op.size == 0) op.size = op.gain.size();
  require(!op.gain.empty() && width(input) % op.gain.size() == 0, "a norm and its input");
  require(op.gain.size() == op.size || (op.gain.size() == width(input) && width(input) % op.size == 0),
          "a norm and its gain");
  require(op.bias.empty() || (op.bias.size() == op.gain.size() && op.is_plain()), "a norm and its bias");
  return append(std::move(op), shape(input), {input});
}

/// The low-rank term comes first. Each part takes its columns of the input, and adds to what came before.
Value Graph::add_apart(Value input, const Matmul::Projection& projection) {
  const auto& [linear, activation, residual, output] = projection;
  if (is_plain(linear)) return add(Matmul{input, {projection}}).front();
  shape_after(linear, input);
  std::optional<Value> sum = activation == Activation::none ? residual : std::nullopt;
  const auto add_share = [&](Value inputs, const Linear& share) {
    sum = add(Matmul{inputs, {{share, Activation::none, sum}}}).front();
  };
  if (const std::optional<LowRank>& term = linear.low_rank; term && adapter_scales_)
    add_share(scale_by_adapters(add(Matmul{input, {{{term->a}}}}).front(), *term), {term->b});
  std::vector<float> bias = linear.bias;
  if (linear.weight.parts) {
    for (const Tensor::Part& part : *linear.weight.parts)
      add_share(add(SelectColumns{input, {}, part.columns, part.factors}),
                {part.weights, std::exchange(bias, {}), linear.scale});
  } else {
    add_share(input, {linear.weight, bias, linear.scale});
  }
  return activation == Activation::none ? *sum : add(Elementwise{*sum, activation, 1, {}, residual});
}

std::vector<Value> Graph::add(Matmul op) {
  std::vector<Value> inputs = {op.input};
  std::vector<Value> outputs;
  if (!std::ranges::all_of(op.projections, [&](const auto& each) { return is_plain(each.linear); })) {
    for (const Matmul::Projection& projection : op.projections) outputs.push_back(add_apart(op.input, projection));
    return outputs;
  }
  for (Matmul::Projection& projection : op.projections) {
    const ValueShape result = shape_after(projection.linear, op.input);
    require_plain(projection.activation);
    add_residual(projection.residual, result, inputs);
    outputs.push_back(projection.output = new_value(result));
  }
  add_node(std::move(op), inputs, outputs);
  return outputs;
}

Value Graph::add(GatedMatmul op) {
  const Value input = op.input;
  const ValueShape result = shape_after(op.gate, input);
  require(shape_after(op.up, input).width == result.width, "the gate and up matrices");
  require_plain(op.activation);
  if (!is_plain(op.gate) || !is_plain(op.up))
    return add(Elementwise{add_apart(input, {op.gate}), op.activation, 1, add_apart(input, {op.up})});
  return append(std::move(op), result, {input});
}

Value Graph::add(Rope op) {
  const Value input = op.input;
  require(width(input) % op.head_size == 0 && !shape(input).selected, "rotary positions and their input");
  require(2 * op.parameters->frequencies.size() <= op.head_size, "rotary positions and the head size");
  require(op.parameters->axes.empty() || op.parameters->axes.size() == op.parameters->frequencies.size(),
          "rotary positions and their axes");
  return append(std::move(op), shape(input), {input});
}

Value Graph::add(Attention op) {
  require(width(op.keys) == width(op.values) && width(op.keys) % op.head_size == 0, "keys and values");
  require(width(op.queries) % width(op.keys) == 0, "the query heads are no multiple of the key heads");
  require(op.sinks.empty() || op.sinks.size() * op.head_size == width(op.queries), "the sinks and the query heads");
  for (const Node& node : nodes_) {
    const auto* other = std::get_if<Attention>(&node.op);
    if (other == nullptr || other->keys != op.keys) continue;
    require(other->values == op.values && other->window == op.window && other->head_size == op.head_size,
            "layers that share their keys");
  }
  const size_t heads = width(op.queries) / op.head_size;
  require(!op.own_sinks || (op.sinks.empty() && width(*op.own_sinks) == heads), "the sinks and the query heads");
  const auto weights = op.relative ? std::optional(op.relative->weights) : std::nullopt;
  require(!weights || (width(*weights) == heads * op.relative->rank() && op.softcap == 0 && op.lookahead == 0),
          "the relative bias");
  const std::vector<Value> inputs = of_all_tokens({op.queries, op.keys, op.values, op.own_sinks, weights});
  return append(std::move(op), shape(inputs[0]), inputs);
}

Value Graph::add(Pool op) {
  const size_t features = width(op.input);
  require(!op.gates || width(*op.gates) == features, "a pool and its gates");
  require(op.bias.size() == (op.gates ? op.group * features : 0), "a pool and its bias");
  require(!op.overlaps || features % 2 == 0, "a pool and its halves");
  const std::vector<Value> inputs = of_all_tokens({op.input, op.gates});
  const ValueShape result = {op.overlaps ? features / 2 : features, false};
  return append(std::move(op), result, inputs);
}

Value Graph::add(Indexer op) {
  require(width(op.queries) % width(op.keys) == 0, "the indexer's queries and keys");
  require(!op.weights || width(*op.weights) == width(op.queries) / width(op.keys), "the indexer's weights");
  require(op.count > 0 && op.count <= kMostChosenGroups, "the indexer's budget");
  return append(op, {op.count, false}, of_all_tokens({op.queries, op.keys, op.weights}));
}

Value Graph::add(SparseAttention op) {
  require(width(op.keys) == width(op.values) && width(op.keys) % op.head_size == 0, "keys and values");
  require(width(op.queries) % width(op.keys) == 0, "the query heads are no multiple of the key heads");
  require(op.sinks.empty() || op.sinks.size() * op.head_size == width(op.queries), "the sinks and the query heads");
  require(
      op.summaries ? width(*op.summaries) == width(op.keys) && op.values == op.keys && op.window > 0 : op.window == 0,
      "the summaries and the window");
  const std::vector<Value> inputs = of_all_tokens({op.queries, op.keys, op.values, op.chosen, op.summaries});
  return append(std::move(op), shape(inputs[0]), inputs);
}

Value Graph::add(Route op) {
  const size_t experts = width(op.logits);
  require(experts % op.groups == 0 && op.open_groups <= op.groups, "the experts and their groups");
  require(op.groups == 1 || experts / op.groups >= 2, "the experts and their groups");
  require(op.count <= experts / op.groups * op.open_groups, "more experts are chosen than there are");
  require(op.bias.empty() || op.bias.size() == experts, "the experts and their bias");
  std::vector<Value> inputs = {op.logits};
  if (op.preset) inputs.push_back(*op.preset);
  const ValueShape result = {2 * op.count, shape(op.logits).selected};
  require(!op.preset || (width(*op.preset) == result.width && shape(*op.preset).selected == result.selected),
          "the experts and their preset routes");
  return append(std::move(op), result, inputs);
}

Value Graph::add(ExpertMatmul op) {
  const Shape& matrix = op.matrices.at(0).weight.shape;
  std::vector<Value> inputs = {op.input};
  if (op.routes) inputs.push_back(*op.routes);
  op.slots = op.routes ? width(*op.routes) / 2 : op.matrices.size();
  require(width(op.input) == matrix[1] || width(op.input) == op.slots * matrix[1], "the experts and their input");
  require(shape(inputs.back()).selected == shape(op.input).selected, "the experts' routes and their input");
  require(op.factors.empty() || (op.factors.size() == op.matrices.size() && op.factors[0].weight.shape == matrix),
          "the experts' gate and up matrices");
  require(op.sums ? op.routes.has_value() : !op.residual, "the experts and their sum");
  require(op.activation <= Activation::clamped, "the experts and their activation");
  const ValueShape result = {op.sums ? matrix[0] : op.slots * matrix[0], shape(op.input).selected};
  add_residual(op.residual, result, inputs);
  return append(std::move(op), result, inputs);
}

Value Graph::add(Convolution op) {
  const size_t features = width(op.input);
  const size_t length = op.taps.size() / features;
  require(op.taps.size() % features == 0, "a convolution and its input");
  require(length >= 2, "a convolution over one token");
  require(op.bias.empty() || op.bias.size() == features, "a convolution and its bias");
  require(!op.own_taps || (width(*op.own_taps) % length == 0 && features % (width(*op.own_taps) / length) == 0),
          "a convolution and its heads");
  require_plain(op.activation);
  const std::vector<Value> inputs = of_all_tokens({op.input, op.own_taps});
  return append(std::move(op), {features, false}, inputs);
}

Value Graph::add(LinearAttention op) {
  const size_t heads = op.rates.size();
  require(width(op.queries) == width(op.keys) && width(op.keys) % op.key_size == 0,
          "linear attention's queries and keys");
  require(heads % (width(op.keys) / op.key_size) == 0, "the value heads are no multiple of the key heads");
  require(width(op.values) % heads == 0 && width(op.decays) == heads &&
              (!op.strengths || width(*op.strengths) == heads) && (op.skips.empty() || op.skips.size() == heads),
          "linear attention's value heads");
  const std::vector<Value> inputs = of_all_tokens({op.queries, op.keys, op.values, op.decays, op.strengths});
  const ValueShape result = shape(op.values);
  return append(std::move(op), result, inputs);
}

Value Graph::add(Elementwise op) {
  const ValueShape result = shape(op.factor.value_or(op.input));
  require(result.width % width(op.input) == 0 && shape(op.input).selected == result.selected, "a value and its factor");
  require(op.activation == Activation::bounded
              ? !op.factor && -op.factor_limit <= op.limit
              : op.activation < Activation::limited_silu || (op.limit > 0 && op.factor_limit > 0),
          "an activation and its limits");
  std::vector<Value> inputs = {op.input};
  if (op.factor) inputs.push_back(*op.factor);
  add_residual(op.residual, result, inputs);
  return append(op, result, inputs);
}

Value Graph::add(MixStreams op) {
  std::vector<Value> inputs = inputs_of(op.input, {op.weights, op.gates});
  const size_t streams = count(op.input);
  const size_t weights = op.weights ? width(*op.weights) : op.bias.size();
  require(weights > 0 && weights % streams == 0 && (op.bias.empty() || op.bias.size() == weights),
          "some streams and their weights");
  require(!op.gates || width(*op.gates) == streams * op.input.size, "some streams and their gates");
  const ValueShape result = {weights / streams * op.input.size, shape(op.input.first).selected};
  add_residual(op.residual, result, inputs);
  return append(std::move(op), result, inputs);
}

Value Graph::add(DotStreams op) {
  const std::vector<Value> inputs = inputs_of(op.input, {op.other});
  const size_t streams = count(op.input);
  require(op.other ? width(*op.other) == streams * op.input.size && op.queries.empty()
                   : !op.queries.empty() && op.queries.size() % op.input.size == 0,
          "some streams and their queries");
  const ValueShape result = {streams * (op.other ? 1 : op.queries.size() / op.input.size),
                             shape(op.input.first).selected};
  return append(std::move(op), result, inputs);
}

Value Graph::add(Softmax op) {
  require(op.rounds == 0 ? width(op.input) % op.size == 0 : width(op.input) == op.size * op.size,
          "a softmax and its input");
  return append(op, shape(op.input), {op.input});
}

Value Graph::add(SelectColumns op) {
  std::vector<Value> inputs = {op.left};
  if (op.right) inputs.push_back(*op.right);
  const ValueShape result = {op.columns.size(), shape(op.left).selected};
  require(shape(inputs.back()).selected == result.selected && !op.columns.empty() &&
              std::ranges::max(op.columns) < width(op.left) + (op.right ? width(*op.right) : 0),
          "some columns and their values");
  require(op.factors.empty() || op.factors.size() == op.columns.size(), "some columns and their factors");
  return append(std::move(op), result, inputs);
}

Value Graph::add(SelectRows op) {
  require(!shape(op.input).selected, "rows selected twice");
  return append(op, {width(op.input), true}, {op.input});
}

std::vector<size_t> Graph::last_uses() const {
  std::vector<size_t> uses(values_.size());
  for (size_t n = 0; n < nodes_.size(); ++n) {
    for (const Value value : nodes_[n].outputs) uses[index(value)] = n;
    for (const Value value : nodes_[n].inputs) uses[index(value)] = n;
  }
  return uses;
}

Graph Graph::part(const std::function<bool(size_t node)>& is_in) const {
  Graph part;
  part.values_ = values_;
  part.layer_ = layer_;
  part.splits_.clear();
  std::vector<bool> is_read_outside(values_.size());
  for (size_t n = 0; n < nodes_.size(); ++n) {
    for (const Value value : nodes_[n].inputs)
      is_read_outside[index(value)] = is_read_outside[index(value)] || !is_in(n);
  }
  std::vector<bool> is_known(values_.size());
  for (size_t n = 0; n < nodes_.size(); ++n) {
    if (!is_in(n)) continue;
    if (n == 0 || !is_in(n - 1)) part.splits_.push_back({part.nodes_.size()});
    part.nodes_.push_back(nodes_[n]);
    Split& split = part.splits_.back();
    split.end = part.nodes_.size();
    for (const Value value : nodes_[n].inputs) {
      if (!is_known[index(value)]) split.given.push_back(value);
      is_known[index(value)] = true;
    }
    for (const Value value : nodes_[n].outputs) {
      is_known[index(value)] = true;
      if (is_read_outside[index(value)]) split.handed.push_back(value);
      if (std::ranges::count(kept_, value) > 0) part.keep(value);
    }
  }
  return part;
}

}  // namespace infer
