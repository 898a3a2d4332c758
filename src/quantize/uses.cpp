#include "quantize/uses.h"

#include <algorithm>
#include <set>

#include "base/files.h"

namespace infer {
namespace {

/// A few rows show whether the graph has moved any of them, or any columns.
bool is_whole(const Use& use, const Tensor* tensor, bool is_head) {
  if (tensor == nullptr || tensor->columns() != use.columns()) return false;
  const size_t taken = use.matrices() * use.rows();
  const bool has_padding = is_head && use.experts == nullptr && tensor->rows() > taken;
  if (tensor->rows() != taken && !has_padding) return false;
  size_t first = 0;
  for (const Use::Piece& piece : use.pieces) {
    const size_t count = piece.rows->rows();
    for (const size_t row : {size_t{0}, count / 2, count - 1}) {
      if (piece.rows->decode_rows(row, 1) != tensor->decode_rows(first + row, 1)) return false;
    }
    first += count;
  }
  return true;
}

}  // namespace

size_t Use::rows() const {
  size_t count = 0;
  for (const Piece& piece : pieces) count += piece.rows->rows();
  return count;
}

std::vector<Value> Use::operands() const {
  if (table != nullptr) return {};
  return is_routed() ? std::vector{input, *experts->routes} : std::vector{input};
}

std::vector<Use> uses_in(const Graph& graph, const Stage& stage) {
  std::vector<Use> uses;
  for (size_t n = stage.first; n < stage.end; ++n) {
    const Op& op = graph.nodes()[n].op;
    const auto add = [&](const Linear& linear, Value input, Value output) {
      const std::string& name = linear.weight.name;
      auto use = std::ranges::find_if(uses, [&](const Use& each) { return each.name == name && each.input == input; });
      if (use == uses.end()) use = uses.insert(use, {name, n, input, {}, std::get_if<ExpertMatmul>(&op)});
      use->pieces.push_back({&linear.weight, linear.scale, output});
    };
    if (const auto* embed = std::get_if<Embed>(&op); embed != nullptr && graph.nodes()[n].layer == 0)
      uses.push_back({embed->table.name, n, embed->output, {{&embed->table, embed->scale, embed->output}}, {}, embed});
    if (const auto* experts = std::get_if<ExpertMatmul>(&op))
      add(experts->matrices[0], experts->input, experts->output);
    if (const auto* products = std::get_if<Matmul>(&op)) {
      for (const Matmul::Projection& each : products->projections) add(each.linear, products->input, each.output);
    }
  }
  return uses;
}

std::vector<std::string> calibrated_names(const Graph& graph, const Checkpoint& checkpoint) {
  std::vector<std::string> names;
  std::set<std::string> rearranged;
  for (const Stage& stage : stages_of(graph)) {
    for (const Use& use : uses_in(graph, stage)) {
      const Tensor* tensor = checkpoint.find(use.name);
      if (!is_whole(use, tensor, stage.end == graph.nodes().size())) rearranged.insert(use.name);
      if (tensor != nullptr) forget_pages(tensor->view, tensor->bytes());
      if (std::ranges::count(names, use.name) == 0) names.push_back(use.name);
    }
  }
  std::erase_if(names, [&](const std::string& name) { return rearranged.contains(name); });
  return names;
}

Inputs::Inputs(const Use& use, const StageRunner& values)
    : slots(use.slots()), is_shared(values[use.input].columns == use.columns()), is_summed(use.is_summed()) {
  const View all = values[use.input];
  rows = {all.first, all.rows * all.columns / use.columns(), use.columns(), use.columns()};
  if (use.is_routed()) routes = values[*use.experts->routes];
}

}  // namespace infer
