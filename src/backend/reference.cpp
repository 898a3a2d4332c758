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

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::none: break;
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::gelu: return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::tanh: return std::tanh(x);
    case Activation::clamped: x = std::min<double>(x, kGateLimit); return x / (1 + std::exp(-kGateSlope * x));
  }
  return x;
}

double as_factor(Activation activation, double x) {
  return activation == Activation::clamped ? std::clamp<double>(x, -kGateLimit, kGateLimit) + 1 : x;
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
    merits.push_back(scores[first + order[0]] + (op.is_sigmoid ? scores[first + order[1]] : 0));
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

  void run(const Norm& op) {
    const size_t size = op.gain.size();
    for (size_t t = 0; t < rows(op.output); ++t) {
      for (size_t first = 0; first < graph_.width(op.input); first += size) {
        const std::span<const float> input = row(op.input, t).subspan(first, size);
        double mean = 0;
        for (const double x : input) mean += op.centered ? x / size : 0;
        double variance = 0;
        for (const double x : input) variance += (x - mean) * (x - mean) / size;
        for (size_t i = 0; i < size; ++i) {
          row(op.output, t)[first + i] =
              (input[i] - mean) / std::sqrt(variance + op.epsilon) * op.gain[i] + (op.bias.empty() ? 0 : op.bias[i]);
        }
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
      const std::vector<float>& frequencies = rope.frequencies_of(batch_.segment_of(t).is_long);
      std::copy(input.begin(), input.end(), output.begin());
      for (size_t head = 0; head < input.size(); head += op.head_size) {
        for (size_t i = 0; i < pairs; ++i) {
          const double angle = static_cast<float>(positions_[t]) * frequencies[i];  // rounded as in training
          const size_t a = head + (rope.neighbours ? 2 * i : i);
          const size_t b = a + (rope.neighbours ? 1 : pairs);
          output[a] = magnitude * (input[a] * std::cos(angle) - input[b] * std::sin(angle));
          output[b] = magnitude * (input[b] * std::cos(angle) + input[a] * std::sin(angle));
        }
      }
    }
  }

  /// The keys, then any values of their own.
  float* cached(const Attention& op, const Segment& segment, size_t position) {
    const PageKind kind = op.page_kind();
    std::vector<float>& page = pages_[kind][segment.table(kind)[position / kPageTokens]];
    return &page[offsets_[kind].at(op.keys) + position % kPageTokens * op.cached_parts() * graph_.width(op.keys)];
  }

  void run(const Attention& op) {
    const size_t width = graph_.width(op.keys);
    for (const Segment& segment : batch_.segments) {
      for (size_t t = segment.first_row; t < segment.first_row + segment.count; ++t) {
        for (size_t i = 0; i < width; i += op.head_size) {
          float* key = cached(op, segment, positions_[t]) + i;
          round_for_cache(options_.cache, row(op.keys, t).subspan(i, op.head_size), key);
          if (op.values != op.keys)
            round_for_cache(options_.values(), row(op.values, t).subspan(i, op.head_size), key + width);
        }
        for (size_t head = 0; head < graph_.width(op.queries) / op.head_size; ++head) attend(op, segment, t, head);
      }
    }
  }

  void attend(const Attention& op, const Segment& segment, size_t t, size_t head) {
    const size_t width = graph_.width(op.keys);
    const size_t key_start = head / (graph_.width(op.queries) / width) * op.head_size;
    const size_t end = positions_[t] + 1;
    const size_t begin = op.window == 0 || end < op.window ? 0 : end - op.window;

    std::vector<double> weights;
    const std::span<const float> query = row(op.queries, t).subspan(head * op.head_size, op.head_size);
    for (size_t p = begin; p < end; ++p) {
      const double score = op.scale * dot(query, cached(op, segment, p) + key_start);
      weights.push_back(op.softcap == 0 ? score : op.softcap * std::tanh(score / op.softcap));
    }
    if (!op.sinks.empty()) weights.push_back(op.sinks[head]);
    const double peak = *std::max_element(weights.begin(), weights.end());
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - peak);

    for (size_t i = 0; i < op.head_size; ++i) {
      double sum = 0;
      for (size_t p = begin; p < end; ++p)
        sum += weights[p - begin] * cached(op, segment, p)[(op.cached_parts() - 1) * width + key_start + i];
      row(op.output, t)[head * op.head_size + i] = sum / total;
    }
  }

  void run(const Route& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      const std::span<const float> logits = row(op.logits, t);
      const double peak = std::ranges::max(logits);
      double total = 0;
      for (const double logit : logits) total += std::exp(logit - peak);
      std::vector<double> scores;
      std::vector<double> merits;
      for (const double logit : logits) {
        scores.push_back(op.is_sigmoid ? activate(Activation::sigmoid, logit) : std::exp(logit - peak) / total);
        merits.push_back(scores.back() + (op.bias.empty() ? 0 : op.bias[merits.size()]));
      }
      if (op.groups > 1) close_groups(op, merits);
      const std::vector<size_t> order = ranking(merits);
      double sum = 1e-20;
      for (size_t slot = 0; slot < op.count; ++slot) sum += scores[order[slot]];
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
    recur(op, [&](size_t t, std::vector<float>& latest) {
      std::ranges::copy(row(op.input, t), std::back_inserter(latest));
      for (size_t i = 0; i < width; ++i) {
        double sum = op.bias.empty() ? 0 : op.bias[i];
        for (size_t at = i; at < latest.size(); at += width) sum += static_cast<double>(op.taps[at]) * latest[at];
        row(op.output, t)[i] = activate(op.activation, sum);
      }
      latest.erase(latest.begin(), latest.begin() + width);
    });
  }

  void run(const DeltaRule& op) {
    const size_t width = graph_.width(op.values);
    recur(op, [&](size_t t, std::vector<float>& state) {
      for (size_t i = 0; i < width; ++i) {
        const size_t head = i / (width / op.rates.size());
        const size_t first = head * op.key_size % graph_.width(op.keys);
        const float* key = &row(op.keys, t)[first];
        const std::span<float> column = std::span(state).subspan(i * op.key_size, op.key_size);
        const double fading = std::pow(activate(Activation::sigmoid, -row(op.decays, t)[head]), -op.rates[head]);
        const double strength = activate(Activation::sigmoid, row(op.strengths, t)[head]);
        const double change = (row(op.values, t)[i] - fading * dot(column, key)) * strength;
        for (size_t k = 0; k < op.key_size; ++k) column[k] = column[k] * fading + key[k] * change;
        row(op.output, t)[i] = dot(column, &row(op.queries, t)[first]);
      }
    });
  }

  void run(const Elementwise& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      for (size_t i = 0; i < graph_.width(op.output); ++i) {
        const double factor = op.factor ? as_factor(op.activation, row(*op.factor, t)[i]) : 1;
        row(op.output, t)[i] =
            activate(op.activation, row(op.input, t)[i % graph_.width(op.input)]) * op.scale * factor +
            residual(op.residual, t, i);
      }
    }
  }

  void run(const SelectColumns& op) {
    const size_t left = graph_.width(op.left);
    for (size_t t = 0; t < rows(op.output); ++t) {
      std::ranges::transform(op.columns, row(op.output, t).begin(),
                             [&](size_t i) { return i < left ? row(op.left, t)[i] : row(*op.right, t)[i - left]; });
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
  ByKind<std::map<Value, size_t>> offsets_;  ///< in a page: by an attention's keys, or by a recurrent op's output
  ByKind<std::vector<std::vector<float>>> pages_;

  Batch batch_;
  std::vector<size_t> positions_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(const Graph& graph, const BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(graph, options);
}

}  // namespace infer
