#include "graph/graph.h"

#include <algorithm>

#include "base/error.h"

namespace infer {
namespace {

void require(bool holds, std::string_view what) {
  if (!holds) throw Error("the model's sizes do not fit together: {}", what);
}

}  // namespace

Value Graph::new_value(ValueShape shape) {
  values_.push_back(shape);
  return Value{values_.size() - 1};
}

template <class OneOutput>
Value Graph::append(OneOutput op, ValueShape shape, std::vector<Value> inputs) {
  const Value output = op.output = new_value(shape);
  nodes_.push_back({std::move(op), std::move(inputs), {output}});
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

Value Graph::add(Embed op) {
  const ValueShape result = {op.table.columns(), false};
  std::vector<Value> inputs;
  add_residual(op.residual, result, inputs);
  return append(std::move(op), result, inputs);
}

Value Graph::add(Norm op) {
  const Value input = op.input;
  require(!op.gain.empty() && width(input) % op.gain.size() == 0, "a norm and its input");
  require(op.bias.empty() || op.bias.size() == op.gain.size(), "a norm and its bias");
  return append(std::move(op), shape(input), {input});
}

std::vector<Value> Graph::add(Matmul op) {
  std::vector<Value> inputs = {op.input};
  std::vector<Value> outputs;
  for (Matmul::Projection& projection : op.projections) {
    const ValueShape result = shape_after(projection.linear, op.input);
    add_residual(projection.residual, result, inputs);
    outputs.push_back(projection.output = new_value(result));
  }
  nodes_.push_back({std::move(op), inputs, outputs});
  return outputs;
}

Value Graph::add(GatedMatmul op) {
  const Value input = op.input;
  const ValueShape result = shape_after(op.gate, input);
  require(shape_after(op.up, input).width == result.width, "the gate and up matrices");
  return append(std::move(op), result, {input});
}

Value Graph::add(Rope op) {
  const Value input = op.input;
  require(width(input) % op.head_size == 0 && !shape(input).selected, "rotary positions and their input");
  require(2 * op.rotation->frequencies.size() <= op.head_size, "rotary positions and the head size");
  return append(std::move(op), shape(input), {input});
}

Value Graph::add(Attention op) {
  require(width(op.keys) == width(op.values) && width(op.keys) % op.head_size == 0, "keys and values");
  require(width(op.queries) % width(op.keys) == 0, "the query heads are no multiple of the key heads");
  const std::vector<Value> inputs = {op.queries, op.keys, op.values};
  for (const Value input : inputs) require(!shape(input).selected, "attention after the rows were selected");
  return append(op, shape(op.queries), inputs);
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

Graph Graph::part(size_t first, size_t end, std::optional<Value> given) const {
  Graph part;
  part.values_ = values_;
  if (given) part.given_ = {*given};
  for (size_t n = first; n < end; ++n) {
    part.nodes_.push_back(nodes_[n]);
    for (const Value value : nodes_[n].outputs) {
      if (std::ranges::count(kept_, value) > 0) part.keep(value);
    }
  }
  return part;
}

}  // namespace infer
