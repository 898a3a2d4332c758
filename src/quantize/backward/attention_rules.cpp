// The rules of attention. The scores are worked out again, for a run of queries at a time.
#include <algorithm>
#include <cmath>

#include "base/memory.h"
#include "quantize/backward/rules.h"

namespace infer {
namespace {

/// Each run skips the keys after it.
constexpr size_t kQueryRun = 128;

struct QueryPlace {
  size_t token, position, head;
};

/// Turns one query's scores into weights, and the gradient at its weights into that at its scores. Gives the gradient
/// at the sink.
float soften(std::span<float> scores, float* slopes, float sink, const Tape& tape) {
  const float peak = std::max(largest_of(scores), sink);
  const float sunk = std::exp(sink - peak);
  const float total = exponentiate(scores, peak, tape.machine.kernels) + sunk;
  const float along = tape.dot(scores.data(), slopes, scores.size()) / total;
  const float inverse = 1 / total;
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i] *= inverse;
    slopes[i] = scores[i] * (slopes[i] - along);
  }
  return -sunk * inverse * along;
}

/// A query's entries are its sequence's summaries, if there are any, and then its positions. pass_back(place, scores,
/// slopes) does as soften() does, for the scaled products of a query with the keys.
void pass_through_attention(const auto& op, const std::optional<Value>& summaries, size_t group, Tape& tape,
                            const auto& pass_back) {
  const size_t size = op.head_size;
  const size_t length = tape.length;
  const size_t groups = summaries ? length / group : 0;
  const View queries = tape[op.queries];
  const View given = tape.gradient(op.output);
  const Strided<float> at_queries = tape.gradient(op.queries);
  const View cached[] = {tape[op.keys], tape[op.values], tape[summaries]};
  const Strided<float> at_cached[] = {tape.gradient(op.keys), tape.gradient(op.values), tape.gradient(summaries)};
  const size_t key_heads = cached[0].columns / size;
  const size_t sharing = queries.columns / cached[0].columns;
  const auto multiply = [&](View a, View b, float factor, Strided<float> sums) {
    add_products(a, b, factor, sums, Part::whole, tape.machine.kernels, nullptr);
  };
  tape.machine.for_each(tape.tokens / length * key_heads, [&](size_t task) {
    const size_t start = task / key_heads * length;
    const size_t key_head = task % key_heads;
    const auto entry = [&](const auto& sources, size_t part, size_t number) {
      return number < groups ? &sources[2](start + (number + 1) * group - 1, key_head * size)
                             : &sources[part](start + number - groups, key_head * size);
    };
    Matrix entries[2];
    Matrix at_entries[2];
    for (size_t part = 0; part < 2; ++part) {
      entries[part] = at_entries[part] = Matrix(groups + length, size);
      for (size_t i = 0; i < groups + length; ++i) std::copy_n(entry(cached, part, i), size, entries[part][i]);
    }
    for (size_t head = key_head * sharing; head < (key_head + 1) * sharing; ++head) {
      for (size_t first = 0; first < length; first += kQueryRun) {
        const size_t count = std::min(kQueryRun, length - first);
        const auto asking = [&](auto all) {
          return all.rows_from(start + first, count).columns_from(head * size, size);
        };
        const auto seen = [&](Matrix& all) { return all.view().rows_from(0, groups + first + count); };
        Matrix weights(count, groups + first + count);
        Matrix slopes(count, weights.columns);
        multiply(asking(queries), seen(entries[0]), op.scale, weights.view());
        multiply(asking(given), seen(entries[1]), 1, slopes.view());
        for (size_t t = 0; t < count; ++t)
          pass_back(QueryPlace{start + first + t, first + t, head}, std::span(weights[t], weights.columns), slopes[t]);
        multiply(weights.view().transposed(), asking(given).transposed(), 1, seen(at_entries[1]));
        multiply(slopes.view(), seen(entries[0]).transposed(), op.scale, asking(at_queries));
        multiply(slopes.view().transposed(), asking(queries).transposed(), op.scale, seen(at_entries[0]));
      }
    }
    for (size_t part = 0; part < 2; ++part) {
      for (size_t i = 0; i < groups + length; ++i)
        tape.add_scaled(at_entries[part][i], 1, entry(at_cached, part, i), size);
    }
  });
}

}  // namespace

void apply_rule(const Attention& op, Tape& tape) {
  const std::optional<Value> relative = op.relative ? std::optional(op.relative->weights) : std::nullopt;
  const size_t rank = op.relative ? op.relative->rank() : 0;
  const View biases = tape[relative];
  const View sinks = tape[op.own_sinks];
  const Strided<float> at_biases = tape.gradient(relative);
  const Strided<float> at_sinks = tape.gradient(op.own_sinks);
  pass_through_attention(op, {}, 1, tape, [&](QueryPlace place, std::span<float> scores, float* slopes) {
    const size_t end = place.position + 1;
    const size_t begin = op.window == 0 ? 0 : left_after(end, op.window);
    const size_t near = op.relative ? std::min(op.relative->extent, end - begin) : 0;
    const float magnitude = op.relative ? op.relative->magnitude_at(place.position) : 1;
    const auto table = [&](size_t distance) { return &op.relative->table[distance * rank]; };
    for (size_t distance = 0; distance < near; ++distance)
      scores[place.position - distance] += tape.dot(&biases(place.token, place.head * rank), table(distance), rank);
    std::vector<float> inner(op.relative || op.softcap != 0 ? end : 0,
                             magnitude);  // the slopes of what shapes the scores
    for (size_t i = begin; i < inner.size(); ++i) {
      const float capped = op.softcap != 0 ? std::tanh(scores[i] / op.softcap) : 0;
      scores[i] = op.softcap != 0 ? op.softcap * capped : scores[i] * magnitude;
      inner[i] *= 1 - capped * capped;
    }
    std::ranges::fill(scores.first(begin), -INFINITY);
    std::ranges::fill(scores.subspan(end), -INFINITY);
    const float sink = op.own_sinks       ? sinks(place.token, place.head)
                       : op.sinks.empty() ? -INFINITY
                                          : op.sinks[place.head];
    const float at_sink = soften(scores, slopes, sink, tape);
    if (op.own_sinks) at_sinks(place.token, place.head) += at_sink;
    for (size_t i = begin; i < inner.size(); ++i) slopes[i] *= inner[i];
    for (size_t distance = 0; distance < near; ++distance)
      tape.add_scaled(table(distance), slopes[place.position - distance], &at_biases(place.token, place.head * rank),
                      rank);
  });
}

void apply_rule(const SparseAttention& op, Tape& tape) {
  const View chosen = tape[op.chosen];
  const size_t groups = op.summaries ? tape.length / op.group : 0;
  pass_through_attention(
      op, op.summaries, op.group, tape, [&](QueryPlace place, std::span<float> scores, float* slopes) {
        const size_t end = place.position + 1;
        const size_t whole = end / op.group;
        const size_t latest = op.latest_seen(place.position);
        const size_t entries_each = op.summaries ? 1 : op.group;
        std::vector<float> seen(scores.size(), -INFINITY);
        const auto show = [&](size_t first, size_t count) {
          std::copy_n(scores.data() + first, count, seen.data() + first);
        };
        for (size_t i = 0; i < (op.chosen ? std::min(whole, chosen.columns) : whole); ++i)
          show((op.chosen ? static_cast<size_t>(chosen(place.token, i)) : i) * entries_each, entries_each);
        show(groups + end - latest, latest);
        std::ranges::copy(seen, scores.begin());
        soften(scores, slopes, op.sinks.empty() ? -INFINITY : op.sinks[place.head], tape);
      });
}

}  // namespace infer
