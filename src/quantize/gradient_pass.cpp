#include "quantize/gradient_pass.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "quantize/backward/backward.h"
#include "quantize/text_values.h"

namespace infer {
namespace {

/// With the probabilities p, its covariance is diag(p) - p pᵀ. A label that is drawn from p would give that too, but a
/// few unlikely labels would then outweigh all other tokens.
///
/// A sequence's first token gets none. It is an attention sink, whose own prediction is hardly ever used, and is so
/// fragile that a budget would spend its bytes on that alone.
Matrix gradient_at_logits(View logits, size_t first_token, size_t length, const Machine& machine) {
  Matrix gradient(logits.rows, logits.columns);
  machine.for_each(logits.rows, [&](size_t t) {
    if (t % length == 0) return;
    const std::span<float> roots(gradient[t], logits.columns);
    machine.kernels.scale(&logits(t, 0), roots.size(), 0.5F, roots.data());
    if (!std::isfinite(peak_of(roots))) throw Error("the model's logits are not finite; its weights are damaged");
    exponentiate(roots, largest_of(roots), machine.kernels);
    const float factor = 1 / std::sqrt(machine.kernels.dot(roots.data(), roots.data(), roots.size()));
    std::mt19937_64 random(first_token + t);
    for (size_t first = 0; first < roots.size(); first += 64) {
      uint64_t signs = random();
      for (size_t i = first; i < std::min(roots.size(), first + 64); ++i, signs >>= 1)
        roots[i] *= factor * static_cast<float>(static_cast<int>(signs & 1) * 2 - 1);
    }
    const auto sum = static_cast<float>(sum_of(roots));
    for (float& root : roots) root -= root * root * sum;
  });
  return gradient;
}

/// Each layer reads what it needs from the saved files and writes what it has found, so nothing else passes from one to
/// the next.
class GradientPass {
 public:
  GradientPass(const StagedModel& model, const Sequences& text, bool estimates_costs, const SavedWork& saved,
               Machine& machine, const Progress& progress)
      : model_(model),
        text_(text),
        batches_(text.batches()),
        layers_(layers_of(model.graph)),
        has_gradient_(values_with_gradients(model.graph)),
        estimates_costs_(estimates_costs),
        saved_(saved),
        machine_(machine),
        progress_(progress) {}

  void run() {
    size_t done = 0;  // this layer and the later ones have been gone back through
    while (done < layers_.size() && !saved_.has(gradients_name(done))) ++done;
    for (size_t layer = 0; done == layers_.size() && layer + 1 < layers_.size(); ++layer) go_forward(layer);
    while (done > 0) go_back(--done);
    for (const Stage& layer : layers_) {
      for (const Use& use : measured_uses(layer)) saved_.load(sensitivity_name(use));  // throws if one has been lost
    }
  }

 private:
  /// Going back through a layer takes about this many times as long as going forward.
  static constexpr size_t kBackwardWork = 4;

  static std::string gradients_name(size_t layer) { return str("gradients-{}", layer); }
  static std::string value_name(Value value) { return str("value-{}", index(value)); }

  void report(size_t layers_of_work, size_t batches_of_work) const {
    progress_("gradients", layers_of_work * batches_.size() + batches_of_work,
              (1 + kBackwardWork) * layers_.size() * batches_.size());
  }

  TextValues load_inputs(const Stage& layer) const {
    TextValues values(batches_.size());
    for (const Value value : layer.inputs) load_values(saved_, value_name(value), values);
    return values;
  }

  /// Those that the layer makes for later ones, with their encodings.
  std::map<Value, Encoding> handed_values(const Stage& layer) const {
    std::map<Value, Encoding> handed;
    for (size_t n = layer.first; n < layer.end; ++n) {
      for (const Value value : model_.graph.nodes()[n].outputs) {
        if (std::ranges::count(layer.outputs, value) > 0)
          handed[value] = makes_choice(model_.graph, value) || machine_.is_exact ? Encoding::f32 : Encoding::bf16;
      }
    }
    return handed;
  }

  void go_forward(size_t number) {
    const Stage& layer = layers_[number];
    const std::map<Value, Encoding> handed = handed_values(layer);
    if (std::ranges::all_of(handed, [&](const auto& each) { return saved_.has(value_name(each.first)); })) return;
    TextValues values = load_inputs(layer);
    StageRunner runner(model_.graph, layer, {}, model_.fast_matrices(layer, machine_), text_, machine_);
    for (size_t b = 0; b < batches_.size(); ++b) {
      report(number, b);
      runner.run(batches_[b], values[b]);
      runner.hand_on(values[b]);
    }
    model_.checkpoint.watch.check();
    for (const auto& [value, encoding] : handed) save_values(saved_, value_name(value), values, encoding, value);
    model_.forget_weights();
  }

  /// The use of a table as the head, or of the head as a table.
  std::optional<Use> tied_use(const Use& use) const {
    for (const Use& other : model_.uses(use.table != nullptr ? layers_.back() : layers_.front())) {
      if (other.name == use.name && (other.table == nullptr) != (use.table == nullptr)) return other;
    }
    return std::nullopt;
  }

  std::vector<Use> measured_uses(const Stage& layer) const {
    std::vector<Use> uses = model_.uses(layer);
    std::erase_if(uses, [&](const Use& use) { return !has_gradient_[index(use.pieces[0].output)]; });
    return uses;
  }

  void go_back(size_t number) {
    const Stage& layer = layers_[number];
    const bool is_head = number + 1 == layers_.size();
    const std::vector<Use> uses = measured_uses(layer);
    std::vector<SensitivitySums> sums;
    sums.reserve(uses.size());
    for (const Use& use : uses) {
      const SensitivitySums::Options options = {text_.tokens.size(), is_head && use.experts == nullptr,
                                                tied_use(use).has_value(), estimates_costs_};
      sums.emplace_back(use, model_.graph, options, machine_);
    }
    const TextValues gradients = pass_batches(number, sums);
    model_.checkpoint.watch.check();
    for (; !sums.empty(); sums.pop_back()) {
      progress_("gradients", 0, 0);
      const Use& use = uses[sums.size() - 1];
      const std::optional<Use> head = use.table != nullptr ? tied_use(use) : std::nullopt;
      const Matrix of_head = head ? Sensitivity::load(saved_, sensitivity_name(*head)).hessian : Matrix();
      std::move(sums.back()).finish(*model_.checkpoint.find(use.name), of_head).save(saved_, sensitivity_name(use));
    }
    save_values(saved_, gradients_name(number), gradients, machine_.is_exact ? Encoding::f32 : Encoding::bf16);
    saved_.remove(gradients_name(number + 1));
    for (const auto& [value, encoding] : handed_values(layer)) saved_.remove(value_name(value));
    model_.forget_weights();
  }

  /// Gives the gradients at the layer's inputs.
  TextValues pass_batches(size_t number, std::vector<SensitivitySums>& sums) {
    const Stage& layer = layers_[number];
    const bool is_head = number + 1 == layers_.size();
    TextValues values = load_inputs(layer);
    TextValues gradients(batches_.size());
    if (!is_head) load_values(saved_, gradients_name(number + 1), gradients);
    // No rule needs the result of a layer's last product.
    const Op& last = model_.graph.nodes()[layer.end - 1].op;
    const bool is_product = std::holds_alternative<Matmul>(last) || std::holds_alternative<ExpertMatmul>(last);
    const Stage needed = is_product && !is_head ? layer.until(layer.end - 1) : layer;
    Backward backward(model_.graph, layer, machine_);
    StageRunner runner(model_.graph, needed, backward.wanted(), model_.fast_matrices(needed, machine_), text_,
                       machine_);
    for (size_t b = 0; b < batches_.size(); ++b) {
      report(layers_.size() + kBackwardWork * (layers_.size() - 1 - number), kBackwardWork * b);
      runner.run(batches_[b], values[b]);
      if (is_head)
        gradients[b][layer.outputs[0]] =
            gradient_at_logits(runner[layer.outputs[0]], b * text_.batch_tokens(), text_.length, machine_);
      backward.run(runner, text_.length, gradients[b]);
      for (SensitivitySums& each : sums) each.add(batches_[b], runner, backward, gradients[b]);
      std::erase_if(gradients[b], [&](const auto& each) { return std::ranges::count(layer.inputs, each.first) == 0; });
      values[b].clear();
    }
    return gradients;
  }

  const StagedModel& model_;
  Sequences text_;
  std::vector<Sequences> batches_;
  std::vector<Stage> layers_;
  std::vector<bool> has_gradient_;
  bool estimates_costs_;
  const SavedWork& saved_;
  Machine& machine_;
  const Progress& progress_;
};

}  // namespace

void measure_sensitivities(const StagedModel& model, const Sequences& text, bool estimates_costs,
                           const SavedWork& saved, Machine& machine, const Progress& progress) {
  GradientPass(model, text, estimates_costs, saved, machine, progress).run();
}

std::string sensitivity_name(const Use& use) { return str("sensitivity-{}", index(use.pieces[0].output)); }

}  // namespace infer
