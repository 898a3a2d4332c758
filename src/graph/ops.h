// The operations that models are made of. Each value is a matrix of floats: one row a token, one column a feature.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/page_kinds.h"
#include "kernels/blocks/tensor.h"

namespace infer {

/// An index into Graph::values.
enum class Value : size_t {};

constexpr size_t index(Value value) { return static_cast<size_t>(value); }

/// What LoRA adapters add to a matrix: scale b s a, where s is diagonal and has a token's scale for each row's adapter.
struct LowRank {
  Tensor a, b;
  std::vector<uint32_t> adapters;  ///< for each row of a
  float scale = 1;
};

/// input · weightᵀ · scale + bias. An empty bias is zero.
struct Linear {
  Tensor weight;
  std::vector<float> bias;
  float scale = 1;
  std::optional<LowRank> low_rank;  ///< which the graph turns into ops of its own, so that no backend sees it
};

enum class Activation {
  none,
  silu,
  gelu,  ///< the tanh form
  // The rest are not for Matmul and GatedMatmul.
  sigmoid,
  tanh,
  /// g sigmoid(kGateSlope g), where g is at most kGateLimit. Its factor is clamped to ±kGateLimit, and gains one.
  clamped,
};

constexpr float kGateSlope = 1.702F;
constexpr float kGateLimit = 7;

/// The table's row for each token's id, or for its position, times the scale, plus the residual.
struct Embed {
  Tensor table;
  bool by_position = false;
  std::optional<Value> residual;
  float scale = 1;
  Value output;
};

/// Normalizes each run of gain.size() features: RMSNorm, or LayerNorm if `centered`.
struct Norm {
  Value input;
  std::vector<float> gain;
  std::vector<float> bias;
  float epsilon;
  bool centered = false;
  std::string name;  ///< of its tensors, before ".weight" and ".bias"
  Value output;
};

/// activation(linear(input)) + residual, for each of several matrices that share the input.
struct Matmul {
  struct Projection {
    Linear linear;
    Activation activation = Activation::none;
    std::optional<Value> residual;
    Value output;
  };
  Value input;
  std::vector<Projection> projections;
};

/// activation(gate(input)) * up(input)
struct GatedMatmul {
  Value input;
  Linear gate;
  Linear up;
  Activation activation;
  Value output;
};

/// RoPE: pair i of a head rotates by position * frequencies[i], and grows by magnitude_at(position).
/// Further features stay as they are.
struct RopeParameters {
  std::vector<float> frequencies;
  float magnitude = 1;
  bool neighbours = false;  ///< pair i is features (2 i, 2 i + 1), or else (i, i + frequencies.size())
  float growth = 0;
  size_t original_context = 1;
  /// LongRoPE's, if not empty. They apply at every position of a sequence that is longer than the original context.
  std::vector<float> long_frequencies;

  const std::vector<float>& frequencies_of(bool is_long) const {
    return is_long && !long_frequencies.empty() ? long_frequencies : frequencies;
  }
  float magnitude_at(size_t position) const {
    const size_t contexts = position / original_context;
    return growth == 0 ? magnitude : magnitude * (1 + growth * std::log1p(static_cast<float>(contexts)));
  }
};

struct Rope {
  Value input;
  size_t head_size;
  std::shared_ptr<const RopeParameters> parameters;  ///< shared between layers, so that angles are computed once a step
  Value output;
};

/// Stores the keys and values in this op's cache, then lets each token attend to its sequence up to itself.
/// With GQA, consecutive query heads share a key head. Ops with the same keys have the same values and window, and one
/// cache. Values that are the keys themselves are cached once.
struct Attention {
  Value queries;
  Value keys;
  Value values;
  size_t head_size;
  float scale;
  size_t window = 0;         ///< how many positions a token sees, its own included; 0 is all
  float softcap = 0;         ///< if set, a score becomes softcap * tanh(score / softcap)
  std::vector<float> sinks;  ///< for each query head, the score of one more position, whose value is zero
  Value output;

  /// How many of the keys and the values are cached.
  size_t cached_parts() const { return values == keys ? 1 : 2; }
  PageKind page_kind() const { return window == 0 ? kFullPages : kWindowPages; }
};

/// Chooses experts by their scores. A row of the output has their numbers, the best first, and then their weights.
struct Route {
  Value logits;
  size_t count;
  bool is_sigmoid = false;  ///< or else scores are a softmax
  bool normalizes = true;   ///< the weights are the scores over their sum
  float scale = 1;
  std::vector<float> bias;  ///< added to the scores for choosing alone
  /// Only the best groups of consecutive experts are open: by their two best scores if is_sigmoid, else by one.
  size_t groups = 1;
  size_t open_groups = 1;
  Value output;
};

/// For each of a token's slots, activation(matrix(x)) * factor(x) with the slot's expert. x is the whole input, or else
/// the slot's share of it. The slots' results lie side by side, or are summed by their weights onto the residual.
struct ExpertMatmul {
  Value input;
  std::optional<Value> routes;  ///< without them, slot i takes expert i
  std::vector<Linear> matrices;
  std::vector<Linear> factors;  ///< or none
  Activation activation = Activation::none;
  bool sums = false;
  std::optional<Value> residual;
  size_t slots;
  Value output;
};

/// Each feature is a weighted sum of itself in the latest tokens of its sequence, plus the bias, then activated.
struct Convolution {
  Value input;
  std::vector<float> taps;  ///< [token, the oldest first][feature]
  std::vector<float> bias;
  Activation activation;
  Value output;
};

/// The gated delta rule. Each value head h has a matrix S, and the query and key of head h % key heads. For each token,
///   S *= exp(rates[h] softplus(decay));  S += key (value - Sᵀ key)ᵀ sigmoid(strength);  output = Sᵀ query.
struct DeltaRule {
  Value queries;
  Value keys;
  Value values;
  Value decays;
  Value strengths;
  size_t key_size;
  std::vector<float> rates;
  Value output;
};

/// activation(input) * scale * factor + residual. An input of one column stands for each of the factor's.
struct Elementwise {
  Value input;
  Activation activation = Activation::none;
  float scale = 1;
  std::optional<Value> factor;
  std::optional<Value> residual;
  Value output;
};

/// Picks columns from two values that lie side by side.
struct SelectColumns {
  Value left;
  std::optional<Value> right;
  std::vector<uint32_t> columns;
  Value output;
};

/// Keeps the rows that the batch wants outputs for.
struct SelectRows {
  Value input;
  Value output;
};

using Op = std::variant<Embed, Norm, Matmul, GatedMatmul, Rope, Attention, Route, ExpertMatmul, Convolution, DeltaRule,
                        Elementwise, SelectColumns, SelectRows>;

}  // namespace infer
