#include "backend/cpu/expert_stream.h"

#include "backend/cpu/routing.h"
#include "graph/costs.h"

namespace infer::cpu {
namespace {

constexpr double kHalfLifeInSteps = 64;
/// A wrong guess keeps the disk from a read that is needed, so it costs about as much as a right one gains.
constexpr double kLeastShareOfHits = 0.6;
constexpr double kGuessesRemembered = 200;
constexpr size_t kNotGuessed = SIZE_MAX;

const Route* route_giving(const Graph& graph, Value routes) {
  for (const Graph::Node& node : graph.nodes()) {
    if (const auto* op = std::get_if<Route>(&node.op); op != nullptr && op->output == routes) return op;
  }
  return nullptr;
}

const Linear* matrix_giving(const Graph& graph, Value value) {
  for (const Graph::Node& node : graph.nodes()) {
    const auto* op = std::get_if<Matmul>(&node.op);
    if (op == nullptr) continue;
    const auto found = std::ranges::find(op->projections, value, &Matmul::Projection::output);
    if (found != op->projections.end()) return &found->linear;
  }
  return nullptr;
}

}  // namespace

ExpertStream::ExpertStream(Context& context)
    : context_(context), cache_(routed_matrices(context.graph), context.options.expert_bytes) {
  for (const Graph::Node& node : context.graph.nodes()) {
    const auto* op = std::get_if<ExpertMatmul>(&node.op);
    if (op == nullptr || !op->routes) continue;
    if (layers_.empty() || layers_.back().ops[0]->routes != op->routes) {
      layer_of_first_op_[op] = layers_.size();
      layers_.emplace_back();
    }
    layers_.back().ops.push_back(op);
    records_.resize(std::max(records_.size(), op->slots));
  }
  for (size_t i = 1; i < layers_.size(); ++i) {
    const Value input = layers_[i - 1].ops[0]->input;
    const Route* route = route_giving(context.graph, *layers_[i].ops[0]->routes);
    const Linear* router = route != nullptr && !route->preset ? matrix_giving(context.graph, route->logits) : nullptr;
    if (router == nullptr || router->weight.columns() != context.graph.width(input)) continue;
    layers_[i].route = route;
    layers_[i].router.emplace(*router, input, context);
  }
}

void ExpertStream::each_matrix(const Layer& layer, size_t expert, const auto& work) const {
  for (const ExpertMatmul* op : layer.ops) {
    work(op->matrices[expert].weight);
    if (!op->factors.empty()) work(op->factors[expert].weight);
  }
}

void ExpertStream::start(const ExpertMatmul& op) {
  const auto found = layer_of_first_op_.find(&op);
  if (found == layer_of_first_op_.end()) return;
  const size_t number = found->second;
  if (number == 0) guessed_.clear();  // of a step that was abandoned
  cache_.begin_round(1 / (kHalfLifeInSteps * layers_.size()));
  take_routes(layers_[number]);
  if (number + 1 < layers_.size() && layers_[number + 1].router) guess(layers_[number + 1], op.input);
}

void ExpertStream::take_routes(const Layer& layer) {
  const ExpertMatmul& first = *layer.ops[0];
  uses_.assign(first.matrices.size(), 0);
  for (size_t t = 0; t < context_.rows(first.input); ++t) {
    for (const float expert : std::span(context_.row(*first.routes, t), first.slots))
      ++uses_[static_cast<size_t>(expert)];
  }
  for (size_t expert = 0; expert < uses_.size(); ++expert) {
    if (uses_[expert] > 0) each_matrix(layer, expert, [&](const Tensor& matrix) { cache_.use(matrix, uses_[expert]); });
  }
  // Op by op, since that is the order in which they are needed.
  for (const ExpertMatmul* op : layer.ops) {
    for (size_t expert = 0; expert < uses_.size(); ++expert) {
      if (uses_[expert] == 0) continue;
      cache_.request(op->matrices[expert].weight);
      if (!op->factors.empty()) cache_.request(op->factors[expert].weight);
    }
  }
  for (size_t expert = 0; expert < std::min(guessed_.size(), uses_.size()); ++expert) {
    if (guessed_[expert] == kNotGuessed) continue;
    Record& record = records_[guessed_[expert]];
    constexpr double kKept = 1 - 1 / kGuessesRemembered;
    record = {record.hits * kKept + (uses_[expert] > 0 ? 1 : 0), record.guesses * kKept + 1};
  }
  guessed_.clear();
}

const float* ExpertStream::guessed_logits(Layer& next, Value input) {
  Matrix& router = *next.router;
  const size_t tokens = context_.rows(input);
  InputForms forms(context_.graph.width(input));
  forms.add(router);
  auto* prepared = context_.shared.get<std::byte>(tokens * forms.bytes());
  context_.for_each_row(input, [&](size_t t) { forms.prepare(context_.row(input, t), t, tokens, prepared); });
  logits_.resize(tokens * router.rows);
  auto* floats = context_.per_thread.get<float>(context_.pool.size() * thread_floats(tokens));
  context_.pool.for_each(divide_up(router.rows, kStripRows), [&](size_t strip, size_t thread) {
    Epilogue epilogue = multiply_strip(router, nullptr, Activation::none, strip * kStripRows, prepared, tokens,
                                       floats + thread * thread_floats(tokens), context_.kernels);
    epilogue.output = &logits_[strip * kStripRows];
    context_.kernels.finish(epilogue);
  });
  return logits_.data();
}

void ExpertStream::guess(Layer& next, Value input) {
  const size_t experts = next.router->rows;
  const size_t count = next.route->count;
  const float* logits = guessed_logits(next, input);
  std::vector<float> scratch(2 * experts);
  std::vector<float> routes(2 * count);
  guessed_.assign(experts, kNotGuessed);
  for (size_t t = 0; t < context_.rows(input); ++t) {
    route(*next.route, {logits + t * experts, experts}, nullptr, scratch.data(), routes.data());
    for (size_t place = 0; place < count; ++place) {
      const auto expert = static_cast<size_t>(routes[place]);
      if (cache_.is_missing(next.ops[0]->matrices[expert].weight)) guessed_[expert] = std::min(guessed_[expert], place);
      each_matrix(next, expert, [&](const Tensor& matrix) { cache_.use(matrix, 0); });
    }
  }
  for (size_t expert = 0; expert < experts; ++expert) {
    if (guessed_[expert] == kNotGuessed) continue;
    if (const Record& record = records_[guessed_[expert]]; record.hits >= kLeastShareOfHits * record.guesses)
      each_matrix(next, expert, [&](const Tensor& matrix) { cache_.request(matrix); });
  }
}

}  // namespace infer::cpu
