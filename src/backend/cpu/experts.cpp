// Mixtures of experts on the CPU. Tokens are grouped by expert, so a step reads each chosen expert once, and no other.
#include <cmath>
#include <numeric>

#include "backend/cpu/matrix.h"

namespace infer::cpu {
namespace {

/// The first of the largest, which is then struck out. A NaN is never larger.
size_t take_best(std::span<float> merits) {
  size_t best = 0;
  float peak = -INFINITY;
  for (size_t i = 0; i < merits.size(); ++i) {
    if (merits[i] > peak) peak = merits[best = i];
  }
  merits[best] = -INFINITY;
  return best;
}

void close_groups(const Route& op, std::span<float> merits, float* group_merits) {
  const size_t size = merits.size() / op.groups;
  for (size_t group = 0; group < op.groups; ++group) {
    float best = -INFINITY;
    float second = -INFINITY;
    for (const float merit : merits.subspan(group * size, size)) {
      second = std::max(second, std::min(best, merit));
      best = std::max(best, merit);
    }
    group_merits[group] = op.scoring == Scoring::softmax ? best : best + second;
  }
  for (size_t i = 0; i < op.open_groups; ++i) take_best({group_merits, op.groups});
  for (size_t group = 0; group < op.groups; ++group) {
    if (group_merits[group] != -INFINITY)
      std::ranges::fill(merits.subspan(group * size, size), std::numeric_limits<float>::lowest());
  }
}

/// `own` has room for two numbers for each expert. `preset` may be null.
void route(const Route& op, std::span<const float> logits, const float* preset, float* own, float* output) {
  const float peak = std::ranges::max(logits);
  const bool is_softmax = op.scoring == Scoring::softmax;
  // Most models need the scores of the chosen alone.
  const bool needs_all = !is_softmax || !op.bias.empty();
  float total = op.normalizes && !needs_all ? 1 : 0;
  for (size_t i = 0; is_softmax && (needs_all || !op.normalizes) && i < logits.size(); ++i)
    total += std::exp(logits[i] - peak);
  const auto score = [&](size_t i) {
    if (op.scoring == Scoring::root_softplus) return std::sqrt(softplus(logits[i]));
    return is_softmax ? std::exp(logits[i] - peak) / total : 1 / (1 + std::exp(-logits[i]));
  };

  const std::span merits(own, logits.size());
  for (size_t i = 0; i < logits.size(); ++i) {
    const float merit = (needs_all ? score(i) : logits[i]) + (op.bias.empty() ? 0 : op.bias[i]);
    merits[i] = std::isfinite(merit) ? merit : 0;  // so that no expert is taken twice
  }
  if (op.groups > 1) close_groups(op, merits, own + logits.size());
  float sum = 1e-20F;
  for (size_t slot = 0; slot < op.count; ++slot) {
    const size_t expert = preset != nullptr ? static_cast<size_t>(preset[slot]) : take_best(merits);
    output[slot] = static_cast<float>(expert);
    sum += output[op.count + slot] = score(expert) * (preset != nullptr ? preset[op.count + slot] : 1);
  }
  for (size_t slot = 0; slot < op.count; ++slot) output[op.count + slot] *= op.normalizes ? op.scale / sum : op.scale;
}

class ExpertStage {
 public:
  ExpertStage(const ExpertMatmul& op, Context& context)
      : op_(op), context_(context), columns_(op.matrices[0].weight.columns()), forms_(columns_) {
    for (const Linear& linear : op.matrices) forms_.add(matrices_.emplace_back(linear, op.input, context));
    for (const Linear& linear : op.factors) forms_.add(factors_.emplace_back(linear, op.input, context));
  }

  void run() {
    const size_t tokens = context_.rows(op_.input);
    if (tokens == 0) return;
    group(tokens);
    const size_t rows = matrices_[0].rows;
    const size_t prepared_bytes = places_.size() * forms_.bytes();
    prepared_ = context_.shared.get<std::byte>(prepared_bytes + (op_.sums ? places_.size() * rows * sizeof(float) : 0));
    float* results = op_.sums ? reinterpret_cast<float*>(prepared_ + prepared_bytes) : context_.row(op_.output);
    context_.for_each_run(groups_.size(), places_.size() / groups_.size() * columns_,
                          [&](size_t number) { prepare(groups_[number]); });
    auto* floats = context_.per_thread.get<float>(context_.pool.size() * thread_floats(tokens));
    const size_t strips = divide_up(rows, kStripRows);
    context_.pool.for_each(groups_.size() * strips, [&](size_t task, size_t thread) {
      multiply(groups_[task / strips], task % strips * kStripRows, floats + thread * thread_floats(tokens), results);
    });
    if (op_.sums && !context_.batch->abandoned()) context_.for_each_row(op_.output, [&](size_t t) { sum(t, results); });
  }

 private:
  /// The slots that chose an expert.
  struct Group {
    size_t expert;
    size_t first;
    size_t count;
  };

  size_t expert_at(size_t t, size_t slot) const {
    return op_.routes ? static_cast<size_t>(context_.row(*op_.routes, t)[slot]) : slot;
  }

  void group(size_t tokens) {
    next_.assign(matrices_.size(), 0);
    for (size_t t = 0; t < tokens; ++t) {
      for (size_t slot = 0; slot < op_.slots; ++slot) ++next_[expert_at(t, slot)];
    }
    groups_.clear();
    for (size_t expert = 0, first = 0; expert < next_.size(); ++expert) {
      if (next_[expert] > 0) groups_.push_back({expert, first, next_[expert]});
      first += std::exchange(next_[expert], first);
    }
    inputs_.resize(tokens * op_.slots);
    places_.resize(tokens * op_.slots);
    const bool shares_input = context_.graph.width(op_.input) == columns_;
    for (size_t t = 0; t < tokens; ++t) {
      for (size_t slot = 0; slot < op_.slots; ++slot) {
        const size_t at = next_[expert_at(t, slot)]++;
        inputs_[at] = context_.row(op_.input, t) + (shares_input ? 0 : slot * columns_);
        places_[at] = t * op_.slots + slot;
      }
    }
  }

  std::byte* prepared(const Group& group) const { return prepared_ + group.first * forms_.bytes(); }

  void prepare(const Group& group) const {
    for (size_t i = 0; i < group.count; ++i) forms_.prepare(inputs_[group.first + i], i, group.count, prepared(group));
  }

  void multiply(const Group& group, size_t row, float* own, float* results) const {
    if (context_.batch->abandoned()) return;
    Epilogue epilogue = multiply_strip(matrices_[group.expert], factors_.empty() ? nullptr : &factors_[group.expert],
                                       op_.activation, row, prepared(group), group.count, own, context_.kernels);
    epilogue.output = results + row;
    epilogue.places = &places_[group.first];
    context_.kernels.finish(epilogue);
  }

  /// Adds up a token's results in the order of its slots.
  void sum(size_t t, const float* results) const {
    const size_t width = matrices_[0].rows;
    float* output = context_.row(op_.output, t);
    const float* so_far = op_.residual ? context_.row(*op_.residual, t) : nullptr;
    for (size_t slot = 0; slot < op_.slots; ++slot, so_far = output) {
      context_.kernels.combine({results + (t * op_.slots + slot) * width, false, Nonlinearity::none,
                                context_.row(*op_.routes, t)[op_.slots + slot], nullptr, so_far, output, width});
    }
  }

  const ExpertMatmul& op_;
  Context& context_;
  size_t columns_;
  InputForms forms_;
  std::vector<Matrix> matrices_;
  std::vector<Matrix> factors_;

  std::vector<size_t> next_;  ///< by expert
  std::vector<Group> groups_;
  // These two go by group, and then by token.
  std::vector<const float*> inputs_;
  std::vector<uint32_t> places_;
  std::byte* prepared_ = nullptr;
};

}  // namespace

Stage plan_stage(const Route& op, Context& context) {
  return [&op, &c = context, experts = context.graph.width(op.logits)] {
    const size_t floats = round_up(2 * experts, 1024);
    auto* own = c.per_thread.get<float>(c.pool.size() * floats);
    c.pool.for_each(c.rows(op.output), [&](size_t t, size_t thread) {
      route(op, {c.row(op.logits, t), experts}, op.preset ? c.row(*op.preset, t) : nullptr, own + thread * floats,
            c.row(op.output, t));
    });
  };
}

Stage plan_stage(const ExpertMatmul& op, Context& context) {
  return [stage = std::make_shared<ExpertStage>(op, context)] { stage->run(); };
}

}  // namespace infer::cpu
