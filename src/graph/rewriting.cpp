// Changes to a finished graph.
#include "base/error.h"
#include "graph/graph.h"

namespace infer {

Graph Graph::unfused() const {
  Graph plain = *this;
  plain.nodes_.clear();
  for (const Node& node : nodes_) {
    plain.layer_ = node.layer;
    plain.add_unfused(node.op, node);
  }
  plain.layer_ = layer_;
  return plain;
}

void Graph::add_unfused(Op op, const Node& node) {
  const auto activate = [&](const Elementwise& each) {
    add(each);
    values_.pop_back();  // its output is one that the graph has already
    nodes_.back().outputs = {std::get<Elementwise>(nodes_.back().op).output = each.output};
  };
  auto* products = std::get_if<Matmul>(&op);
  auto* experts = std::get_if<ExpertMatmul>(&op);
  auto* convolution = std::get_if<Convolution>(&op);
  const auto is_linear = [](const auto& each) { return each.activation == Activation::none; };
  if (const auto* gated = std::get_if<GatedMatmul>(&op)) {
    const std::vector<Value> both = add(Matmul{gated->input, {{gated->gate}, {gated->up}}});
    activate({.input = both[0], .activation = gated->activation, .factor = both[1], .output = gated->output});
  } else if (products != nullptr && !std::ranges::all_of(products->projections, is_linear)) {
    for (const auto& [linear, activation, residual, output] : products->projections) {
      const Value product = add(Matmul{products->input, {{linear}}}).front();
      activate({.input = product, .activation = activation, .residual = residual, .output = output});
    }
  } else if (experts != nullptr && !(is_linear(*experts) && experts->factors.empty())) {
    if (experts->sums) throw Error("experts that are both activated and summed cannot be taken apart");
    Elementwise each = {.input = add(ExpertMatmul{experts->input, experts->routes, std::move(experts->matrices)}),
                        .activation = experts->activation,
                        .output = experts->output};
    if (!experts->factors.empty())
      each.factor = add(ExpertMatmul{experts->input, experts->routes, std::move(experts->factors)});
    activate(each);
  } else if (convolution != nullptr && !is_linear(*convolution)) {
    const Activation activation = std::exchange(convolution->activation, Activation::none);
    activate({.input = add(*convolution), .activation = activation, .output = convolution->output});
  } else {
    add_node(std::move(op), node.inputs, node.outputs);
  }
}

void Graph::change_weights(const std::function<void(Tensor& matrix, size_t number, size_t count)>& change) {
  for (Node& node : nodes_) {
    if (auto* embed = std::get_if<Embed>(&node.op)) change(embed->table, 0, 1);
    if (auto* products = std::get_if<Matmul>(&node.op)) {
      for (Matmul::Projection& projection : products->projections) change(projection.linear.weight, 0, 1);
    }
    if (auto* gated = std::get_if<GatedMatmul>(&node.op)) {
      for (Linear* linear : {&gated->gate, &gated->up}) change(linear->weight, 0, 1);
    }
    if (auto* experts = std::get_if<ExpertMatmul>(&node.op)) {
      for (std::vector<Linear>* stack : {&experts->matrices, &experts->factors}) {
        for (size_t i = 0; i < stack->size(); ++i) change((*stack)[i].weight, i, stack->size());
      }
    }
  }
}

}  // namespace infer
