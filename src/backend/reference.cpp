#include "backend/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "base/memory.h"
#include "graph/costs.h"
#include "graph/memory_plan.h"
#include "kernels/blocks/half.h"

namespace infer {
namespace {

double dot(std::span<const float> a, const float* b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double gelu(double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); }

double activate(Activation activation, double x, double limit = 0, double factor_limit = 0) {
  switch (activation) {
    case Activation::none: break;
    case Activation::silu: return x * sigmoid(x);
    case Activation::gelu: return gelu(x);
    case Activation::exact_gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::tanh: return std::tanh(x);
    case Activation::clamped: x = std::min<double>(x, kGateLimit); return x * sigmoid(kGateSlope * x);
    case Activation::squared_relu: return std::pow(std::max(x, 0.0), 2);
    case Activation::positive_gelu: return gelu(std::max(x, 0.0));
    case Activation::root_sigmoid:
      return sigmoid(x == 0 ? 0 : std::copysign(std::sqrt(std::max<double>(std::abs(x), kLeastRootedSize)), x));
    case Activation::limited_silu: x = std::min(x, limit); return x * sigmoid(x);
    case Activation::softcapped: return limit * std::tanh(x / limit) * sigmoid(x);
    case Activation::bounded: return std::clamp(x, -factor_limit, limit);
  }
  return x;
}

double as_factor(Activation activation, double x, double limit = 0) {
  if (activation == Activation::clamped) return std::clamp<double>(x, -kGateLimit, kGateLimit) + 1;
  if (activation == Activation::limited_silu) return std::clamp(x, -limit, limit);
  return activation == Activation::softcapped ? limit * std::tanh(x / limit) : x;
}

std::vector<double> softmax(std::vector<double> scores) {
  const double peak = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - peak);
  for (double& weight : scores) weight /= total;
  return scores;
}

double product(const Linear& linear, size_t feature, const std::vector<float>& weights, const float* input) {
  return dot(weights, input) * linear.scale + (linear.bias.empty() ? 0 : linear.bias[feature]);
}

/// The numbers of the scores, from the largest down.
std::vector<size_t> ranking(std::span<const double> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return std::isnan(scores[i]) ? 0 : scores[i]; });
  return order;
}

void close_groups(const Route& op, std::span<double> scores) {
  const size_t size = scores.size() / op.groups;
  std::vector<double> merits;
  for (size_t first = 0; first < scores.size(); first += size) {
    const std::vector<size_t> order = ranking(scores.subspan(first, size));
    merits.push_back(scores[first + order[0]] + (op.scoring == Scoring::softmax ? 0 : scores[first + order[1]]));
  }
  const std::vector<size_t> order = ranking(merits);
  for (size_t rank = op.open_groups; rank < op.groups; ++rank)
    std::ranges::fill(scores.subspan(order[rank] * size, size), -INFINITY);
}

/// Its own inverse. A head is padded to a multiple of 16, and transformed in the longest runs that are a power of two.
std::vector<double> hadamard(std::vector<double> head) {
  head.resize(round_up(head.size(), 16));
  const size_t run = size_t{1} << std::countr_zero(head.size());
  std::vector<double> result(head.size());
  for (size_t i = 0; i < head.size(); ++i) {
    for (size_t j = 0; j < run; ++j) {
      result[i] += (std::popcount(i & j) % 2 == 0 ? 1 : -1) * head[i - i % run + j] / std::sqrt(run);
    }
  }
  return result;
}

/// The largest magnitude gets the code -8, and the scale is then fitted by least squares.
std::vector<double> rounded_to_four_bits(std::vector<double> head) {
  const double step = std::ranges::max(head, {}, [](double x) { return std::abs(x); }) / -8;
  double products = 0;
  double squares = 0;
  for (double& x : head) {
    const double code = step == 0 ? 0 : std::min(std::nearbyint(x / step), 7.0);
    products += x * code;
    squares += code * code;
    x = code;
  }
  for (double& code : head) code *= squares == 0 ? 0 : products / squares;
  return head;
}

/// Writes what the cache gives back for one head.
void round_for_cache(CacheEncoding encoding, std::span<const float> head, float* cached) {
  std::vector<double> kept(head.begin(), head.end());
  if (encoding == CacheEncoding::f16 || encoding == CacheEncoding::any_16_bits) {
    for (double& x : kept) x = static_cast<float>(Half::from(std::clamp<float>(x, -kLargestHalf, kLargestHalf)));
  } else if (encoding == CacheEncoding::q8) {
    kept = hadamard(kept);
    const double step = std::max(std::ranges::max(kept), -std::ranges::min(kept)) / 127;
    for (double& x : kept) x = step == 0 ? 0 : std::nearbyint(x / step) * step;
    kept = hadamard(kept);
  } else if (encoding == CacheEncoding::q4) {
    kept = hadamard(rounded_to_four_bits(hadamard(kept)));
  }
  std::copy_n(kept.begin(), head.size(), cached);
}

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(const Graph& graph, const BackendOptions& options)
      : graph_(graph), options_(options), plan_(plan_memory(graph, options)), arena_(plan_.floats) {
    for (const Graph::Node& node : graph.nodes()) {
      const auto place = [&](Value name, PageKind kind, size_t floats) {
        if (offsets_[kind].emplace(name, page_floats_[kind]).second) page_floats_[kind] += floats;
      };
      if (const auto* op = std::get_if<Attention>(&node.op))
        place(op->keys, op->page_kind(), kPageTokens * op->cached_parts() * graph.width(op->keys));
      if (const auto* op = std::get_if<SparseAttention>(&node.op)) {
        place(op->output, op->page_kind(), kPageTokens * op->cached_parts() * graph.width(op->keys));
        if (op->summaries) place(op->output, kFullPages, groups_in_page(op->group) * graph.width(op->keys));
      }
      if (const auto* op = std::get_if<Indexer>(&node.op))
        place(op->output, kFullPages, groups_in_page(op->group) * graph.width(op->keys));
      place(node.outputs[0], kStates, state_numbers(graph, node.op));
    }
  }

  ByKind<size_t> page_bytes() const override {
    ByKind<size_t> bytes = page_floats_;
    for (size_t& each : bytes) each *= sizeof(float);
    return bytes;
  }

  void reserve_pages(const ByKind<size_t>& counts) override {
    for (const PageKind kind : kPageKinds) {
      if (pages_[kind].size() < counts[kind]) pages_[kind].resize(counts[kind], std::vector<float>(page_floats_[kind]));
    }
  }

  void copy_page(PageKind kind, uint32_t from, uint32_t to) override { pages_[kind][to] = pages_[kind][from]; }

  void write(Value value, std::span<const float> rows) override { std::ranges::copy(rows, row(value, 0).data()); }

  void step(const Batch& batch) override {
    batch_ = batch;
    list_positions(batch, positions_);
    run_nodes(graph_, batch, [&](size_t n) { std::visit([&](const auto& op) { run(op); }, graph_.nodes()[n].op); });
  }

  std::span<const float> read(Value value) const override {
    return {arena_.data() + plan_.offsets[index(value)], rows(value) * graph_.width(value)};
  }

 private:
  size_t rows(Value value) const { return rows_of(graph_.shape(value), batch_); }

  std::span<float> row(Value value, size_t number) {
    return {arena_.data() + plan_.offsets[index(value)] + number * graph_.width(value), graph_.width(value)};
  }

  float residual(const std::optional<Value>& value, size_t t, size_t feature) {
    return value ? row(*value, t)[feature] : 0;
  }

  /// Calls take(token, feature, result).
  void apply(const Linear& linear, Value input, const auto& take) {
    for (size_t feature = 0; feature < linear.weight.rows() && rows(input) > 0; ++feature) {
      const std::vector<float> weights = linear.weight.decode_rows(feature, 1);
      for (size_t t = 0; t < rows(input); ++t) {
        take(t, feature, product(linear, feature, weights, row(input, t).data()));
      }
    }
  }

  void run(const Embed& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      const std::vector<float> entry = op.table.decode_rows(op.by_position ? positions_[t] : batch_.tokens[t], 1);
      for (size_t i = 0; i < entry.size(); ++i)
        row(op.output, t)[i] = entry[i] * op.scale + residual(op.residual, t, i);
    }
  }

  void run(const NgramEmbed& op) {
    recur(op, [&](size_t t, std::vector<float>& earlier) {
      if (positions_[t] == 0) std::ranges::fill(earlier, op.boundary);
      std::vector<int32_t> latest = {batch_.tokens[t]};
      latest.insert(latest.end(), earlier.begin(), earlier.end());
      float* output = row(op.output, t).data();
      for (const NgramEmbed::Hash& hash : op.hashes) {
        for (const float x : op.table.decode_rows(op.row_for(hash, latest.data()), 1)) *output++ = x * op.scale;
      }
      std::copy_n(latest.begin(), earlier.size(), earlier.begin());
    });
  }

  void run(const Norm& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      for (size_t first = 0; first < graph_.width(op.input); first += op.size) {
        const std::span<const float> input = row(op.input, t).subspan(first, op.size);
        const float* gain = &op.gain[first % op.gain.size()];
        double mean = 0;
        for (const double x : input) mean += op.centered ? x / op.size : 0;
        double squares = 0;
        for (size_t i = 0; i < op.size; ++i) squares += std::pow((input[i] - mean) * (op.clip == 0 ? 1 : gain[i]), 2);
        const double factor = op.clip == 0 ? 1 / std::sqrt(squares / op.size + op.epsilon)
                                           : std::min(1.0, op.clip / (std::sqrt(squares) + op.epsilon));
        for (size_t i = 0; i < op.size; ++i)
          row(op.output, t)[first + i] = (input[i] - mean) * factor * gain[i] + (op.bias.empty() ? 0 : op.bias[i]);
      }
    }
  }

  void run(const Matmul& op) {
    for (const Matmul::Projection& projection : op.projections) {
      apply(projection.linear, op.input, [&](size_t t, size_t i, double result) {
        row(projection.output, t)[i] = activate(projection.activation, result) + residual(projection.residual, t, i);
      });
    }
  }

  void run(const GatedMatmul& op) {
    apply(op.gate, op.input,
          [&](size_t t, size_t i, double gate) { row(op.output, t)[i] = activate(op.activation, gate); });
    apply(op.up, op.input, [&](size_t t, size_t i, double up) { row(op.output, t)[i] *= up; });
  }

  void run(const Rope& op) {
    const RopeParameters& rope = *op.parameters;
    const size_t pairs = rope.frequencies.size();
    for (size_t t = 0; t < rows(op.output); ++t) {
      const std::span<const float> input = row(op.input, t);
      const std::span<float> output = row(op.output, t);
      const double magnitude = rope.magnitude_at(positions_[t]);
      std::copy(input.begin(), input.end(), output.begin());
      for (size_t head = 0; head < input.size(); head += op.head_size) {
        for (size_t i = 0; i < pairs; ++i) {
          const double angle = batch_.segment_of(t).angle(rope, positions_[t], i);
          const size_t a = head + (rope.neighbours ? 2 * i : i);
          const size_t b = a + (rope.neighbours ? 1 : pairs);
          output[a] = magnitude * (input[a] * std::cos(angle) - input[b] * std::sin(angle));
          output[b] = magnitude * (input[b] * std::cos(angle) + input[a] * std::sin(angle));
        }
      }
    }
  }

  /// What is cached under `name` for the group of positions with this number.
  float* cached(Value name, PageKind kind, size_t t, size_t floats, size_t number, size_t group = 1) {
    const size_t last = number * group + group - 1;
    std::vector<float>& page = pages_[kind][batch_.segment_of(t).table(kind)[last / kPageTokens]];
    return &page[offsets_[kind].at(name) + last % kPageTokens / group * floats];
  }

  /// The keys, then any values of their own.
  float* cached_heads(const auto& op, Value name, size_t t, size_t position) {
    return cached(name, op.page_kind(), t, op.cached_parts() * graph_.width(op.keys), position);
  }

  void store_heads(CacheEncoding encoding, std::span<const float> heads, size_t size, float* to) {
    for (size_t i = 0; i < heads.size(); i += size) round_for_cache(encoding, heads.subspan(i, size), to + i);
  }

  void store_keys_and_values(const auto& op, Value name, size_t t) {
    float* keys = cached_heads(op, name, t, positions_[t]);
    store_heads(options_.cache, row(op.keys, t), op.head_size, keys);
    if (op.values != op.keys)
      store_heads(options_.values(), row(op.values, t), op.head_size, keys + graph_.width(op.keys));
  }

  /// For each query head, over the cached heads that a token sees. score_of(head, entry, product) and the sinks go into
  /// the softmax.
  void attend(const auto& op, size_t t, const std::vector<const float*>& seen, std::span<const float> sinks,
              const auto& score_of) {
    const size_t width = graph_.width(op.keys);
    for (size_t head = 0; head < graph_.width(op.queries) / op.head_size; ++head) {
      const size_t key_start = head / (graph_.width(op.queries) / width) * op.head_size;
      const std::span<const float> query = row(op.queries, t).subspan(head * op.head_size, op.head_size);
      std::vector<double> scores(seen.size());
      for (size_t p = 0; p < seen.size(); ++p)
        scores[p] = score_of(head, p, op.scale * dot(query, seen[p] + key_start));
      if (!sinks.empty()) scores.push_back(sinks[head]);
      const std::vector<double> weights = softmax(std::move(scores));
      for (size_t i = 0; i < op.head_size; ++i) {
        double sum = 0;
        for (size_t p = 0; p < seen.size(); ++p)
          sum += weights[p] * seen[p][(op.cached_parts() - 1) * width + key_start + i];
        row(op.output, t)[head * op.head_size + i] = sum;
      }
    }
  }

  double with_bias(const RelativeBias& bias, size_t t, size_t head, size_t distance, double score) {
    if (distance < bias.extent)
      score += dot(row(bias.weights, t).subspan(head * bias.rank(), bias.rank()), &bias.table[distance * bias.rank()]);
    return score * bias.magnitude_at(positions_[t]);
  }

  void run(const Attention& op) {
    for (size_t t = 0; t < rows(op.output); ++t) store_keys_and_values(op, op.keys, t);
    for (size_t t = 0; t < rows(op.output); ++t) {
      const size_t last = batch_.segment_of(t).last_seen(positions_[t], op.lookahead);
      std::vector<const float*> seen;
      for (size_t p = op.window == 0 ? 0 : left_after(positions_[t] + 1, op.window); p <= last; ++p)
        seen.push_back(cached_heads(op, op.keys, t, p));
      const std::span<const float> sinks = op.own_sinks ? row(*op.own_sinks, t) : std::span(op.sinks);
      attend(op, t, seen, sinks, [&](size_t head, size_t entry, double score) {
        if (op.relative) return with_bias(*op.relative, t, head, seen.size() - 1 - entry, score);
        return op.softcap == 0 ? score : op.softcap * std::tanh(score / op.softcap);
      });
    }
  }

  /// The state has for each feature the largest gate so far, the sum of the weights relative to it, and the weighted
  /// sum.
  void run(const Pool& op) {
    const size_t width = graph_.width(op.input);
    const size_t carried = width - graph_.width(op.output);
    recur(op, [&](size_t t, std::vector<float>& state) {
      const size_t place = positions_[t] % op.group;
      if (place == 0) {
        std::copy_n(state.begin(), 3 * carried, state.begin() + 3 * carried);
        std::fill_n(state.begin(), 3 * (width - carried), 0);
      }
      for (size_t i = 0; i < width; ++i) {
        const float gate = op.gates ? row(*op.gates, t)[i] + op.bias[place * width + i] : 0;
        float* const own = &state[3 * i];
        const float peak = own[1] == 0 ? gate : std::max(gate, own[0]);
        const double fading = own[1] == 0 ? 0 : std::exp(own[0] - peak);
        own[0] = peak;
        own[1] = own[1] * fading + std::exp(gate - peak);
        own[2] = own[2] * fading + std::exp(gate - peak) * row(op.input, t)[i];
        if (i >= carried) row(op.output, t)[i - carried] = place + 1 == op.group ? own[2] / own[1] : 0;
      }
    });
  }

  void run(const Indexer& op) {
    const size_t size = graph_.width(op.keys);
    for (size_t t = 0; t < rows(op.output); ++t) {
      const auto key = [&](size_t number) { return cached(op.output, kFullPages, t, size, number, op.group); };
      std::vector<double> scores((positions_[t] + 1) / op.group);
      if ((positions_[t] + 1) % op.group == 0)
        round_for_cache(options_.index_cache(), row(op.keys, t), key(scores.size() - 1));
      for (size_t number = 0; number < scores.size(); ++number) {
        for (size_t head = 0; head < graph_.width(op.queries) / size; ++head) {
          scores[number] += std::max(0.0, dot(row(op.queries, t).subspan(head * size, size), key(number))) *
                            (op.weights ? row(*op.weights, t)[head] : 1);
        }
      }
      std::vector<size_t> best = ranking(scores);
      best.resize(std::min(best.size(), op.count));
      std::ranges::sort(best);
      best.resize(op.count);
      std::ranges::copy(best, row(op.output, t).begin());
    }
  }

  void run(const SparseAttention& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      const auto summary = [&](size_t number) {
        return cached(op.output, kFullPages, t, graph_.width(op.keys), number, op.group);
      };
      const size_t end = positions_[t] + 1;
      const size_t whole = end / op.group;
      store_keys_and_values(op, op.output, t);
      if (op.summaries && end % op.group == 0)
        store_heads(options_.cache, row(*op.summaries, t), op.head_size, summary(whole - 1));
      std::vector<const float*> seen;
      for (size_t i = 0; i < (op.chosen ? std::min(whole, graph_.width(*op.chosen)) : whole); ++i) {
        const size_t number = op.chosen ? static_cast<size_t>(row(*op.chosen, t)[i]) : i;
        if (op.summaries) seen.push_back(summary(number));
        for (size_t p = 0; !op.summaries && p < op.group; ++p)
          seen.push_back(cached_heads(op, op.output, t, number * op.group + p));
      }
      for (size_t p = end - op.latest_seen(positions_[t]); p < end; ++p)
        seen.push_back(cached_heads(op, op.output, t, p));
      attend(op, t, seen, op.sinks, [](size_t /*head*/, size_t /*entry*/, double score) { return score; });
    }
  }

  void run(const Route& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      std::vector<double> scores(row(op.logits, t).begin(), row(op.logits, t).end());
      if (op.scoring == Scoring::softmax) {
        scores = softmax(scores);
      } else {
        for (double& x : scores) x = op.scoring == Scoring::sigmoid ? sigmoid(x) : std::sqrt(softplus(x));
      }
      std::vector<double> merits = scores;
      for (size_t i = 0; i < op.bias.size(); ++i) merits[i] += op.bias[i];
      if (op.groups > 1) close_groups(op, merits);
      std::vector<size_t> order = ranking(merits);
      double sum = 1e-20;
      for (size_t slot = 0; slot < op.count; ++slot) {
        if (op.preset) order[slot] = static_cast<size_t>(row(*op.preset, t)[slot]);
        if (op.preset) scores[order[slot]] *= row(*op.preset, t)[op.count + slot];
        sum += scores[order[slot]];
      }
      for (size_t slot = 0; slot < op.count; ++slot) {
        row(op.output, t)[slot] = order[slot];
        row(op.output, t)[op.count + slot] = scores[order[slot]] * op.scale / (op.normalizes ? sum : 1);
      }
    }
  }

  void run(const ExpertMatmul& op) {
    const Shape& shape = op.matrices[0].weight.shape;
    for (size_t t = 0; t < rows(op.output); ++t) {
      const std::span<float> output = row(op.output, t);
      for (size_t i = 0; i < output.size(); ++i) output[i] = residual(op.residual, t, i);
      for (size_t slot = 0; slot < op.slots; ++slot) {
        const size_t expert = op.routes ? static_cast<size_t>(row(*op.routes, t)[slot]) : slot;
        const float* input = &row(op.input, t)[slot * shape[1] % graph_.width(op.input)];
        for (size_t i = 0; i < shape[0]; ++i) {
          const auto by = [&](const Linear& linear) {
            return product(linear, i, linear.weight.decode_rows(i, 1), input);
          };
          double result = activate(op.activation, by(op.matrices[expert]));
          if (!op.factors.empty()) result *= as_factor(op.activation, by(op.factors[expert]));
          output[op.sums ? i : slot * shape[0] + i] += op.sums ? result * row(*op.routes, t)[op.slots + slot] : result;
        }
      }
    }
  }

  /// Calls advance(token, state) for the tokens of each sequence in order.
  void recur(const auto& op, const auto& advance) {
    const size_t floats = state_numbers(graph_, op);
    const auto stored = [&](uint32_t number) {
      return pages_[kStates][number].data() + offsets_[kStates].at(op.output);
    };
    for (const Segment& segment : batch_.segments) {
      std::vector<float> state(floats);
      if (segment.position > 0) std::copy_n(stored(segment.state), floats, state.begin());
      for (size_t t = segment.first_row; t < segment.first_row + segment.count; ++t) {
        advance(t, state);
        if (const uint32_t save = batch_.save_at(segment, t); save != kUnsaved) std::ranges::copy(state, stored(save));
      }
    }
  }

  void run(const Convolution& op) {
    const size_t width = graph_.width(op.input);
    const size_t length = op.taps.size() / width;
    recur(op, [&](size_t t, std::vector<float>& latest) {
      std::ranges::copy(row(op.input, t), std::back_inserter(latest));
      for (size_t i = 0; i < width; ++i) {
        const size_t head = op.own_taps ? i * (graph_.width(*op.own_taps) / length) / width : 0;
        double sum = op.bias.empty() ? 0 : op.bias[i];
        for (size_t k = 0; k < length; ++k) {
          const double own = op.own_taps ? row(*op.own_taps, t)[head * length + length - 1 - k] : 0;
          sum += (op.taps[k * width + i] + own) * latest[k * width + i];
        }
        row(op.output, t)[i] = activate(op.activation, sum);
      }
      latest.erase(latest.begin(), latest.begin() + width);
    });
  }

  void run(const LinearAttention& op) {
    const size_t width = graph_.width(op.values);
    recur(op, [&](size_t t, std::vector<float>& state) {
      for (size_t i = 0; i < width; ++i) {
        const size_t head = i / (width / op.rates.size());
        const size_t first = op.key_head_of(head, graph_.width(op.keys) / op.key_size) * op.key_size;
        const float* key = &row(op.keys, t)[first];
        const std::span<float> column = std::span(state).subspan(i * op.key_size, op.key_size);
        const double value = row(op.values, t)[i];
        const double time = softplus(row(op.decays, t)[head]);
        const double fading = std::exp(op.rates[head] * time);
        const double change =
            op.strengths ? (value - fading * dot(column, key)) * sigmoid(row(*op.strengths, t)[head]) : value * time;
        for (size_t k = 0; k < op.key_size; ++k) column[k] = column[k] * fading + key[k] * change;
        row(op.output, t)[i] =
            dot(column, &row(op.queries, t)[first]) + (op.skips.empty() ? 0 : op.skips[head] * value);
      }
    });
  }

  void run(const Elementwise& op) {
    const size_t run = graph_.width(op.output) / graph_.width(op.input);
    for (size_t t = 0; t < rows(op.output); ++t) {
      for (size_t i = 0; i < graph_.width(op.output); ++i) {
        const double factor = op.factor ? as_factor(op.activation, row(*op.factor, t)[i], op.factor_limit) : 1;
        row(op.output, t)[i] =
            activate(op.activation, row(op.input, t)[i / run], op.limit, op.factor_limit) * op.scale * factor +
            residual(op.residual, t, i);
      }
    }
  }

  std::span<const float> stream(const Streams& streams, size_t t, size_t number) {
    const size_t in_first = graph_.width(streams.first) / streams.size;
    return number < in_first ? row(streams.first, t).subspan(number * streams.size, streams.size)
                             : row(*streams.rest, t).subspan((number - in_first) * streams.size, streams.size);
  }

  void run(const MixStreams& op) {
    const size_t size = op.input.size;
    const size_t count = graph_.count(op.input);
    for (size_t t = 0; t < rows(op.output); ++t) {
      for (size_t i = 0; i < graph_.width(op.output); ++i) {
        double sum = residual(op.residual, t, i);
        for (size_t j = 0; j < count; ++j) {
          const size_t at = i / size * count + j;
          const double weight = (op.weights ? row(*op.weights, t)[at] : 0.0) + (op.bias.empty() ? 0 : op.bias[at]);
          const double gate = op.gates ? sigmoid(row(*op.gates, t)[j * size + i % size]) : 1;
          sum += weight * gate * stream(op.input, t, j)[i % size];
        }
        row(op.output, t)[i] = sum;
      }
    }
  }

  void run(const DotStreams& op) {
    const size_t count = graph_.count(op.input);
    for (size_t t = 0; t < rows(op.output); ++t) {
      for (size_t i = 0; i < graph_.width(op.output); ++i) {
        const float* query = op.other ? &row(*op.other, t)[i * op.input.size] : &op.queries[i / count * op.input.size];
        row(op.output, t)[i] = op.scale * dot(stream(op.input, t, i % count), query);
      }
    }
  }

  void run(const Softmax& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      std::vector<double> all;
      for (size_t first = 0; first < graph_.width(op.input); first += op.size) {
        const std::span<const float> run = row(op.input, t).subspan(first, op.size);
        for (const double weight : softmax({run.begin(), run.end()})) all.push_back(weight + op.epsilon);
      }
      const auto balance = [&](size_t between_lines, size_t within_line) {
        for (size_t line = 0; line < op.size; ++line) {
          double sum = op.epsilon;
          for (size_t i = 0; i < op.size; ++i) sum += all[line * between_lines + i * within_line];
          for (size_t i = 0; i < op.size; ++i) all[line * between_lines + i * within_line] /= sum;
        }
      };
      for (size_t round = 0; round < op.rounds; ++round) {
        if (round > 0) balance(op.size, 1);
        balance(1, op.size);
      }
      std::ranges::copy(all, row(op.output, t).begin());
    }
  }

  void run(const SelectColumns& op) {
    const size_t left = graph_.width(op.left);
    for (size_t t = 0; t < rows(op.output); ++t) {
      std::ranges::transform(op.columns, row(op.output, t).begin(),
                             [&](size_t i) { return i < left ? row(op.left, t)[i] : row(*op.right, t)[i - left]; });
      for (size_t i = 0; i < op.factors.size(); ++i) row(op.output, t)[i] *= op.factors[i];
    }
  }

  void run(const SelectRows& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      std::ranges::copy(row(op.input, batch_.outputs[t]), row(op.output, t).begin());
    }
  }

  const Graph& graph_;
  BackendOptions options_;
  MemoryPlan plan_;
  std::vector<float> arena_;
  ByKind<size_t> page_floats_{};
  ByKind<std::map<Value, size_t>> offsets_;  ///< in a page: by an Attention's keys, or by another op's output
  ByKind<std::vector<std::vector<float>>> pages_;

  Batch batch_;
  std::vector<size_t> positions_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(const Graph& graph, const BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(graph, options);
}

}  // namespace infer
