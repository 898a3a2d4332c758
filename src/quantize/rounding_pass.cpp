#include "quantize/rounding_pass.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "formats/transforms.h"
#include "quantize/correction.h"
#include "quantize/gradient_pass.h"
#include "quantize/importance.h"
#include "quantize/matrix_tensors.h"
#include "quantize/text_values.h"

namespace infer {
namespace {

/// Saving the text's values takes at most about this share of the time.
constexpr double kSavingShare = 0.01;

/// Only errors of the latest stages can be made up for: what can be of the earlier ones has been, and the rest is noise
/// to a regression. So after each stage the original values keep this share of their distance from the rounded model's.
constexpr float kKeptDistance = 0.7F;

/// Of what a regression finds. The rest would mostly fit the text's accidents.
constexpr float kTrustedShare = 0.8F;

/// A tensor that is about to be rounded.
struct Pending {
  Use use;
  Sensitivity sensitivity;
  InputMoments moments;
  std::vector<float> shares;
  /// Whose differences between the two models it makes up for: its input or its output.
  std::optional<Value> compared;
};

/// The uses in order of how many others lie before them, so that none of a wave depends on another of it.
std::vector<std::vector<Use>> waves_of(const Graph& graph, const Stage& stage, std::span<const Use> uses) {
  std::map<Value, size_t> depths;
  std::map<size_t, std::vector<Use>> waves;
  for (size_t n = stage.first; n < stage.end; ++n) {
    size_t depth = 0;
    for (const Value value : graph.nodes()[n].inputs) depth = std::max(depth, depths[value]);
    for (const Value value : graph.nodes()[n].outputs) depths[value] = depth;
    for (const Use& use : uses) {
      if (use.node == n) waves[depth].push_back(use);
      for (const Use::Piece& piece : use.pieces)
        depths[piece.output] += std::ranges::count(graph.nodes()[n].outputs, piece.output);
    }
  }
  std::vector<std::vector<Use>> ordered;
  ordered.reserve(waves.size());
  for (auto& [depth, wave] : waves) ordered.push_back(std::move(wave));
  return ordered;
}

class RoundingPass {
 public:
  RoundingPass(const StagedModel& model, const RoundingPlan& plan, const SavedWork& sensitivities,
               const SavedWork& saved, Machine& machine, const Progress& progress)
      : model_(model),
        plan_(plan),
        batches_(plan.text.batches()),
        stages_(stages_of(model.graph)),
        sensitivities_(sensitivities),
        saved_(saved),
        machine_(machine),
        progress_(progress),
        original_(batches_.size()),
        rounded_(batches_.size()) {
    for (const Use& use : model.uses({0, model.graph.nodes().size()})) ++use_counts_[use.name];
  }

  void run() {
    round_tables_and_head();
    resume();
    Stopwatch since_saving;
    double saving_seconds = 0;
    while (std::ranges::any_of(plan_.targets, [&](const auto& each) { return !saved_.has(each.first); })) {
      round_stage(stages_.at(number_));
      model_.forget_weights();
      if (++number_ == stages_.size() || since_saving.seconds() * kSavingShare < saving_seconds) continue;
      since_saving = {};
      save_progress();
      saving_seconds = std::exchange(since_saving, {}).seconds();
    }
    remove_progress(stages_.size());
  }

 private:
  static std::string original_name(size_t stage) { return str("original-{}", stage); }
  static std::string rounded_name(size_t stage) { return str("rounded-{}", stage); }

  void save_progress() {
    save_values(saved_, rounded_name(number_), rounded_, Encoding::f32);
    save_values(saved_, original_name(number_), original_, Encoding::f32);
    remove_progress(number_);
  }

  void remove_progress(size_t end) const {
    for (size_t stage = 0; stage < end; ++stage) {
      saved_.remove(original_name(stage));
      saved_.remove(rounded_name(stage));
    }
  }

  void resume() {
    for (number_ = stages_.size() - 1; number_ > 0 && !saved_.has(original_name(number_));) --number_;
    if (number_ == 0) return;
    load_values(saved_, original_name(number_), original_);
    load_values(saved_, rounded_name(number_), rounded_);
  }

  /// The gradient pass has left their Hessians.
  void round_tables_and_head() {
    for (const Stage& stage : stages_) {
      for (const Use& use : model_.uses(stage)) {
        if ((use.table != nullptr || (&stage == &stages_.back() && use.experts == nullptr)) && is_left(use))
          round(pending(use));
      }
    }
  }

  void round_stage(const Stage& stage) {
    std::vector<Use> uses = model_.uses(stage);
    std::erase_if(uses, [&](const Use& use) { return use.table != nullptr || !plan_.targets.contains(use.name); });
    if (plan_.corrects) return round_with_corrections(stage, uses);
    std::vector<Pending> all = pending(uses);
    StageRunner runner = runner_for(stage, all, model_.fast_matrices(stage, machine_));
    for_each_batch([&](size_t b) {
      runner.run(batches_[b], original_[b]);
      for (Pending& each : all) add_inputs(each, b, runner);
      runner.hand_on(original_[b]);
    });
    round(all);
  }

  void round_with_corrections(const Stage& stage, std::span<const Use> uses) {
    std::vector<std::vector<Use>> waves = waves_of(model_.graph, stage, uses);
    if (waves.empty()) waves.emplace_back();
    for (const std::vector<Use>& wave : waves) {
      std::vector<Pending> all = pending(wave);
      compare_models(stage, all, &wave == &waves.back());
      round(all);
    }
    StageRunner runner = runner_for(stage, {}, rounded_tensors(stage));
    for_each_batch([&](size_t b) {
      runner.run(batches_[b], rounded_[b]);
      runner.hand_on(rounded_[b]);
      for (auto& [value, rows] : original_[b]) {
        if (std::ranges::count(stage.inputs, value) > 0 || makes_choice(model_.graph, value)) continue;
        const Matrix& other = rounded_[b].at(value);
        for (size_t i = 0; i < rows.values.size(); ++i)
          rows.values[i] = other.values[i] + kKeptDistance * (rows.values[i] - other.values[i]);
      }
    });
  }

  /// Runs both models as far as these matrices. For the stage's last ones, the original goes on to the stage's end, and
  /// they are compared by their outputs, which include the residual.
  void compare_models(const Stage& stage, std::span<Pending> all, bool is_last) {
    if (all.empty() && !is_last) return;
    size_t end = stage.first;
    for (Pending& each : all) {
      const Use& use = each.use;
      const bool by_output = is_last && use.experts == nullptr && use.pieces.size() == 1;
      if (use_counts_.at(use.name) == 1 && each.moments.is_shared())
        each.compared = by_output ? use.pieces[0].output : use.input;
      end = std::max(end, use.node + (by_output ? 1 : 0));
    }
    StageRunner reference = runner_for(is_last ? stage : stage.until(end), all, {});
    StageRunner runner = runner_for(stage.until(end), all, rounded_tensors(stage));
    for_each_batch([&](size_t b) {
      reference.run(batches_[b], original_[b]);
      runner.run(batches_[b], rounded_[b]);
      for (Pending& each : all) {
        if (each.compared) {
          add_inputs(each, b, runner,
                     misses_between(reference[*each.compared], runner[*each.compared], machine_).view());
        } else {
          add_inputs(each, b, runner);
        }
      }
      if (is_last) reference.hand_on(original_[b]);
    });
  }

  bool is_left(const Use& use) const { return plan_.targets.contains(use.name) && !saved_.has(use.name); }

  Pending pending(const Use& use) const {
    const std::string name = sensitivity_name(use);
    Sensitivity sensitivity = sensitivities_.has(name) ? Sensitivity::load(sensitivities_, name) : Sensitivity();
    const size_t tokens = plan_.text.tokens.size();
    InputMoments moments = sensitivity.hessian.rows > 0
                               ? InputMoments(std::move(sensitivity.hessian), plan_.gradient_tokens)
                               : InputMoments(use, model_.graph, tokens);
    std::vector<float> shares = token_shares(sensitivity.tokens, tokens);
    return {use, std::move(sensitivity), std::move(moments), std::move(shares)};
  }

  std::vector<Pending> pending(std::span<const Use> uses) const {
    std::vector<Pending> all;
    for (const Use& use : uses) {
      if (is_left(use) && std::ranges::none_of(all, [&](const Pending& each) { return each.use.name == use.name; }))
        all.push_back(pending(use));
    }
    return all;
  }

  Substitutes rounded_tensors(const Stage& stage) const {
    Substitutes tensors;
    for (const Use& use : model_.uses(stage)) {
      if (saved_.has(use.name)) tensors[use.name] = saved_.load(use.name).tensors.at(0);
    }
    return tensors;
  }

  StageRunner runner_for(const Stage& stage, std::span<const Pending> all, const Substitutes& substitutes) const {
    std::vector<Value> wanted;
    for (const Pending& each : all) {
      std::ranges::copy(each.use.operands(), std::back_inserter(wanted));
      if (each.compared) wanted.push_back(*each.compared);
    }
    return {model_.graph, stage, wanted, substitutes, plan_.text, machine_};
  }

  void report() const { progress_("rounding", number_, stages_.size()); }

  void for_each_batch(const auto& work) const {
    for (size_t b = 0; b < batches_.size(); ++b) {
      report();
      work(b);
    }
  }

  void add_inputs(Pending& each, size_t batch, const StageRunner& runner,
                  const std::optional<View>& misses = {}) const {
    each.moments.add(Inputs(each.use, runner), std::span(each.shares).subspan(batch * plan_.text.batch_tokens()),
                     misses, machine_);
  }

  void round(std::vector<Pending>& all) {
    for (; !all.empty(); all.pop_back()) round(std::move(all.back()));
  }

  void round(Pending each) {
    const Use& use = each.use;
    const Tensor& whole = *model_.checkpoint.find(use.name);
    const Writable& target = *plan_.targets.at(use.name);
    each.moments.check(use.name);
    const std::vector<BandLoss> bands = std::exchange(each.sensitivity, {}).band_losses(machine_);
    const Tensor rows = {whole.name, {whole.rows(), whole.columns()}, whole.encoding, whole.view, whole.reader};
    std::shared_ptr<const Loss> loss;
    std::optional<Correction> correction;
    std::vector<Tensor> results;
    for (size_t expert = 0; expert < use.matrices(); ++expert) {
      report();
      const Tensor matrix = slice_rows(rows, expert * use.rows(), rows.rows() / use.matrices());
      if (each.moments.is_seldom_chosen(expert)) {
        results.push_back(rounded_by_squares(matrix, target, guessed_squares(model_.graph, use.name), machine_));
        continue;
      }
      if (!loss || !each.moments.is_shared())
        loss = std::make_shared<Loss>(each.moments.loss(expert, runs_of(target.grid), machine_));
      if (each.compared && !correction) {
        const bool is_input = *each.compared == use.input;
        correction.emplace(each.moments.take_misses(), *loss, is_input,
                           kTrustedShare / (is_input ? 1 : use.pieces[0].scale), machine_);
      }
      if (bands.empty() && !correction) {
        const Tensor result = rounded(matrix, target, loss, machine_);  // a head is rounded as it is saved
        results.push_back(each.moments.is_shared() ? result : result.in_memory());
        continue;
      }
      Matrix weights = matrix_from(matrix);
      if (correction) correction->apply(weights, machine_);
      results.push_back(bands.empty()
                            ? rounded(tensor_over(whole.name, weights.view()), target, loss, machine_).in_memory()
                            : round_bands(whole.name, std::move(weights), target, *loss, bands, machine_));
    }
    const Tensor result = Tensor::stacked(std::move(results));
    model_.checkpoint.watch.check();
    saved_.save(use.name, {{whole.name, whole.shape, target.encoding, result.view, result.reader}});
  }

  const StagedModel& model_;
  const RoundingPlan& plan_;
  std::vector<Sequences> batches_;
  std::vector<Stage> stages_;
  std::map<std::string, size_t> use_counts_;
  const SavedWork& sensitivities_;
  const SavedWork& saved_;
  Machine& machine_;
  const Progress& progress_;
  size_t number_ = 0;  ///< of the present stage
  TextValues original_;
  TextValues rounded_;  ///< from the rounded model, if it is run
};

}  // namespace

void round_calibrated(const StagedModel& model, const RoundingPlan& plan, const SavedWork& sensitivities,
                      const SavedWork& saved, Machine& machine, const Progress& progress) {
  RoundingPass(model, plan, sensitivities, saved, machine, progress).run();
}

}  // namespace infer
