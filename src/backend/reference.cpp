#include "backend/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/memory.h"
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
  }
  return x;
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

/// Writes what the cache gives back for one head.
void round_for_cache(CacheEncoding encoding, std::span<const float> head, float* cached) {
  std::vector<double> kept(head.begin(), head.end());
  if (encoding == CacheEncoding::f16) {
    for (double& x : kept) x = static_cast<float>(Half::from(std::clamp<float>(x, -kLargestHalf, kLargestHalf)));
  } else if (encoding == CacheEncoding::q8) {
    kept = hadamard(kept);
    const double step = std::max(std::ranges::max(kept), -std::ranges::min(kept)) / 127;
    for (double& x : kept) x = step == 0 ? 0 : std::nearbyint(x / step) * step;
    kept = hadamard(kept);
  }
  std::copy_n(kept.begin(), head.size(), cached);
}

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(const Graph& graph, const BackendOptions& options)
      : graph_(graph), cache_encoding_(options.cache), plan_(plan_memory(graph, options)), arena_(plan_.floats) {
    for (const Graph::Node& node : graph.nodes()) {
      if (const auto* op = std::get_if<Attention>(&node.op)) position_floats_ += 2 * graph.width(op->keys);
    }
  }

  size_t page_bytes() const override { return kPageTokens * position_floats_ * sizeof(float); }

  void reserve_pages(size_t count) override {
    while (pages_.size() < count) pages_.emplace_back(kPageTokens * position_floats_);
  }

  void copy_page(uint32_t from, uint32_t to) override { pages_[to] = pages_[from]; }

  void write(Value value, std::span<const float> rows) override { std::ranges::copy(rows, row(value, 0).data()); }

  void step(const Batch& batch) override {
    batch_ = batch;
    list_positions(batch, positions_);
    cache_offset_ = 0;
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
        take(t, feature,
             dot(row(input, t), weights.data()) * linear.scale + (linear.bias.empty() ? 0 : linear.bias[feature]));
      }
    }
  }

  void run(const Embed& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      const std::vector<float> entry = op.table.decode_rows(op.by_position ? positions_[t] : batch_.tokens[t], 1);
      for (size_t i = 0; i < entry.size(); ++i) row(op.output, t)[i] = entry[i] + residual(op.residual, t, i);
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
    const Rotation& rotation = *op.rotation;
    const size_t pairs = rotation.frequencies.size();
    for (size_t t = 0; t < rows(op.output); ++t) {
      const std::span<const float> input = row(op.input, t);
      const std::span<float> output = row(op.output, t);
      std::copy(input.begin(), input.end(), output.begin());
      for (size_t head = 0; head < input.size(); head += op.head_size) {
        for (size_t i = 0; i < pairs; ++i) {
          const double angle = static_cast<float>(positions_[t]) * rotation.frequencies[i];  // rounded as in training
          const size_t a = head + (rotation.neighbours ? 2 * i : i);
          const size_t b = a + (rotation.neighbours ? 1 : pairs);
          output[a] = rotation.magnitude * (input[a] * std::cos(angle) - input[b] * std::sin(angle));
          output[b] = rotation.magnitude * (input[b] * std::cos(angle) + input[a] * std::sin(angle));
        }
      }
    }
  }

  /// The present layer's keys, then its values.
  float* cached(const Segment& segment, size_t position) {
    return &pages_[segment.pages[position / kPageTokens]][position % kPageTokens * position_floats_ + cache_offset_];
  }

  void run(const Attention& op) {
    const size_t width = graph_.width(op.keys);
    for (const Segment& segment : batch_.segments) {
      for (size_t t = segment.first_row; t < segment.first_row + segment.count; ++t) {
        for (size_t i = 0; i < width; i += op.head_size) {
          float* key = cached(segment, positions_[t]) + i;
          round_for_cache(cache_encoding_, row(op.keys, t).subspan(i, op.head_size), key);
          round_for_cache(cache_encoding_, row(op.values, t).subspan(i, op.head_size), key + width);
        }
        for (size_t head = 0; head < graph_.width(op.queries) / op.head_size; ++head) attend(op, segment, t, head);
      }
    }
    cache_offset_ += 2 * width;
  }

  void attend(const Attention& op, const Segment& segment, size_t t, size_t head) {
    const size_t width = graph_.width(op.keys);
    const size_t key_start = head / (graph_.width(op.queries) / width) * op.head_size;
    const size_t end = positions_[t] + 1;
    const size_t begin = op.window == 0 || end < op.window ? 0 : end - op.window;

    std::vector<double> weights;
    const std::span<const float> query = row(op.queries, t).subspan(head * op.head_size, op.head_size);
    for (size_t p = begin; p < end; ++p) weights.push_back(op.scale * dot(query, cached(segment, p) + key_start));
    const double peak = *std::max_element(weights.begin(), weights.end());
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - peak);

    for (size_t i = 0; i < op.head_size; ++i) {
      double sum = 0;
      for (size_t p = begin; p < end; ++p) sum += weights[p - begin] * cached(segment, p)[width + key_start + i];
      row(op.output, t)[head * op.head_size + i] = sum / total;
    }
  }

  void run(const SelectRows& op) {
    for (size_t t = 0; t < rows(op.output); ++t) {
      std::ranges::copy(row(op.input, batch_.outputs[t]), row(op.output, t).begin());
    }
  }

  const Graph& graph_;
  CacheEncoding cache_encoding_;
  MemoryPlan plan_;
  std::vector<float> arena_;
  size_t position_floats_ = 0;  ///< in the cache, for all layers
  std::vector<std::vector<float>> pages_;

  Batch batch_;
  std::vector<size_t> positions_;
  size_t cache_offset_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(const Graph& graph, const BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(graph, options);
}

}  // namespace infer
