#include "backend/cpu/routing.h"

#include <cmath>

#include "backend/cpu/context.h"
#include "base/rounded_math.h"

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

}  // namespace

void route(const Route& op, std::span<const float> logits, const float* preset, float* own, float* output) {
  const float peak = std::ranges::max(logits);
  const bool is_softmax = op.scoring == Scoring::softmax;
  // Most models need the scores of the chosen alone.
  const bool needs_all = !is_softmax || !op.bias.empty();
  float total = op.normalizes && !needs_all ? 1 : 0;
  for (size_t i = 0; is_softmax && (needs_all || !op.normalizes) && i < logits.size(); ++i)
    total += math::exp(logits[i] - peak);
  const auto score = [&](size_t i) {
    if (op.scoring == Scoring::root_softplus) return std::sqrt(softplus(logits[i]));
    return is_softmax ? math::exp(logits[i] - peak) / total : 1 / (1 + math::exp(-logits[i]));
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

}  // namespace infer::cpu
