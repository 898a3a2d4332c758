// The operations that models are made of. Each value is a matrix of floats: one row a token, one column a feature.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/blocks/tensor.h"

namespace infer {

/// An index into Graph::values.
enum class Value : size_t {};

constexpr size_t index(Value value) { return static_cast<size_t>(value); }

/// input · weightᵀ · scale + bias. An empty bias is zero.
struct Linear {
  Tensor weight;
  std::vector<float> bias;
  float scale = 1;
};

enum class Activation {
  none,
  silu,
  gelu,  ///< the tanh form
};

/// The table's row for each token's id, or for its position, plus the residual.
struct Embed {
  Tensor table;
  bool by_position = false;
  std::optional<Value> residual;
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

/// Pair i of a head turns by position * frequencies[i], and grows by `magnitude`. Further features stay as they are.
struct Rotation {
  std::vector<float> frequencies;
  float magnitude = 1;
  bool neighbours = false;  ///< pair i is features (2 i, 2 i + 1), or else (i, i + frequencies.size())
};

struct Rope {
  Value input;
  size_t head_size;
  std::shared_ptr<const Rotation> rotation;  ///< shared between layers, so that angles are computed once a step
  Value output;
};

/// Stores the keys and values in this op's cache, then lets each token attend to its sequence up to itself.
/// Consecutive query heads share a key head.
struct Attention {
  Value queries;
  Value keys;
  Value values;
  size_t head_size;
  float scale;
  size_t window = 0;  ///< how many positions a token sees, its own included; 0 is all
  Value output;
};

/// Keeps the rows that the batch wants outputs for.
struct SelectRows {
  Value input;
  Value output;
};

using Op = std::variant<Embed, Norm, Matmul, GatedMatmul, Rope, Attention, SelectRows>;

}  // namespace infer
