// The walk through a stage, and the rules of the ops that have matrices.
#include "quantize/backward/backward.h"

#include <algorithm>

#include "base/overloaded.h"
#include "quantize/backward/rules.h"

namespace infer {

std::vector<Value> Backward::wanted() const {
  std::vector<Value> values;
  for (size_t n = stage_.first; n < stage_.end; ++n)
    values.insert(values.end(), graph_.nodes()[n].inputs.begin(), graph_.nodes()[n].inputs.end());
  return values;
}

void Backward::run(const StageRunner& values, size_t sequence_length, BatchValues& gradients) {
  through_.clear();
  if (gradients.empty()) return;
  Tape tape(graph_, values, sequence_length, gradients, machine_);
  for (size_t n = stage_.end; n-- > stage_.first;) {
    const Graph::Node& node = graph_.nodes()[n];
    if (std::ranges::none_of(node.outputs, [&](Value value) { return gradients.contains(value); })) continue;
    std::visit(
        Overloaded{[&](const Matmul& op) { pass_back(op, tape); }, [&](const ExpertMatmul& op) { pass_back(op, tape); },
                   [&](const Embed& op) { tape.pass_on(op.output, op.residual); },
                   [&](const SelectRows& op) { tape.pass_on(op.output, op.input); },  // it takes all rows here
                   [](const GatedMatmul& /*op*/) { throw std::logic_error("the graph is not unfused"); },
                   [](const NgramEmbed& /*op*/) {}, [](const Indexer& /*op*/) {},
                   [&](const auto& op) { apply_rule(op, tape); }},
        node.op);
  }
}

void Backward::add_product(View gradient, const Linear& linear, Strided<float> sums) {
  constexpr size_t kRows = 4096;
  const Tensor& matrix = linear.weight;
  std::deque<PackedOperand>& operands = transposes_[&linear];
  for (size_t first = 0; first < matrix.rows(); first += kRows) {
    const size_t count = std::min(kRows, matrix.rows() - first);
    if (first / kRows == operands.size()) {
      const std::vector<float> rows = matrix.decode_rows(first, count);
      const View view = {rows.data(), count, matrix.columns(), matrix.columns()};
      operands.emplace_back(transposed(view, std::vector(count, linear.scale), machine_).view(), machine_);
    }
    operands[first / kRows].add_products(gradient.columns_from(first, count), sums);
  }
}

void Backward::pass_back(const Matmul& op, Tape& tape) {
  for (const Matmul::Projection& projection : op.projections) {
    tape.pass_on(projection.output, projection.residual);
    Matrix& passed = through_[projection.output] = Matrix(tape.tokens, graph_.width(op.input));
    add_product(tape.gradient(projection.output), projection.linear, passed.view());
    tape.add(passed.view(), op.input);
  }
}

void Backward::pass_back(const ExpertMatmul& op, Tape& tape) {
  tape.pass_on(op.output, op.residual);
  const size_t rows = op.matrices[0].weight.rows();
  const size_t columns = op.matrices[0].weight.columns();
  const View input = tape[op.input];
  const View given = tape.gradient(op.output);
  const Strided<float> at_input = (through_[op.output] = Matrix(input.rows, input.columns)).view();
  const View routes = op.routes ? tape[*op.routes] : View();
  const Strided<float> at_routes = op.sums ? tape.gradient(*op.routes) : Strided<float>();

  struct Choice {
    size_t token, slot;
  };
  std::vector<std::vector<Choice>> choices(op.matrices.size());
  for (size_t t = 0; t < input.rows; ++t) {
    for (size_t slot = 0; slot < op.slots; ++slot)
      choices[op.routes ? static_cast<size_t>(routes(t, slot)) : slot].push_back({t, slot});
  }
  for (size_t expert = 0; expert < choices.size(); ++expert) {
    const std::vector<Choice>& own = choices[expert];
    if (own.empty()) continue;
    const Linear& linear = op.matrices[expert];
    Matrix gathered(own.size(), rows);
    for (size_t i = 0; i < own.size(); ++i)
      std::copy_n(&given(own[i].token, op.sums ? 0 : own[i].slot * rows), rows, gathered[i]);
    Matrix passed(own.size(), columns);
    add_product(gathered.view(), linear, passed.view());
    for (size_t i = 0; i < own.size(); ++i) {
      const auto [t, slot] = own[i];
      const size_t first = slot * columns % input.columns;
      tape.add_scaled(passed[i], op.sums ? routes(t, op.slots + slot) : 1, &at_input(t, first), columns);
      if (!op.sums) continue;
      at_routes(t, op.slots + slot) += tape.dot(passed[i], &input(t, first), columns);
      if (!linear.bias.empty()) at_routes(t, op.slots + slot) += tape.dot(gathered[i], linear.bias.data(), rows);
    }
  }
  tape.add(at_input, op.input);
}

std::vector<bool> values_with_gradients(const Graph& graph) {
  std::vector<bool> has_one(graph.values().size());
  has_one[index(graph.nodes().back().outputs[0])] = true;
  for (size_t n = graph.nodes().size(); n-- > 0;) {
    const Graph::Node& node = graph.nodes()[n];
    if (std::holds_alternative<Indexer>(node.op) ||
        std::ranges::none_of(node.outputs, [&](Value value) { return has_one[index(value)]; }))
      continue;
    for (const Value value : node.inputs) has_one[index(value)] = true;
  }
  return has_one;
}

}  // namespace infer
