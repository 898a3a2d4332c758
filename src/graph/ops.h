// The operations that models are made of. Each value is a matrix of floats: one row a token, one column a feature.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/page_kinds.h"
#include "base/rounded_math.h"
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
  gelu,        ///< the tanh form
  exact_gelu,  ///< x times the normal distribution function
  // The rest are not for Matmul and GatedMatmul.
  sigmoid,
  tanh,
  /// g sigmoid(kGateSlope g), where g is at most kGateLimit. Its factor is clamped to ±kGateLimit, and gains one.
  clamped,
  // The rest are for Elementwise alone.
  squared_relu,
  positive_gelu,  ///< of max(x, 0)
  root_sigmoid,   ///< of sign(x) sqrt(max(|x|, kLeastRootedSize))
  limited_silu,   ///< of min(x, limit). Its factor is clamped to ±factor_limit.
  softcapped,     ///< limit tanh(x / limit) sigmoid(x). Its factor is capped in the same way, by factor_limit.
  bounded,        ///< x clamped to [-factor_limit, limit]. It takes no factor.
};

constexpr float kGateSlope = 1.702F;
constexpr float kGateLimit = 7;
constexpr float kLeastRootedSize = 1e-6F;

/// The table's row for each token's id, or for its position, times the scale, plus the residual.
struct Embed {
  Tensor table;
  bool by_position = false;
  std::optional<Value> residual;
  float scale = 1;
  Value output;
};

/// For each hash, a row of the table that the latest tokens choose. The rows lie side by side.
struct NgramEmbed {
  struct Hash {
    size_t tokens;  ///< how many it takes, the latest among them
    uint64_t first_row;
    uint64_t rows;
  };

  Tensor table;
  float scale = 1;
  std::vector<uint64_t> multipliers;  ///< for the latest token first
  std::vector<Hash> hashes;
  int32_t boundary;  ///< this token stands for all that came before it, and before the sequence
  Value output;

  /// `latest` has the newest token first.
  uint64_t row_for(const Hash& hash, const int32_t* latest) const {
    uint64_t mixed = 0;
    bool has_ended = false;
    for (size_t age = 0; age < hash.tokens; ++age) {
      has_ended = has_ended || (age > 0 && latest[age] == boundary);
      mixed ^= multipliers[age] * static_cast<uint64_t>(has_ended ? boundary : latest[age]);
    }
    return hash.first_row + mixed % hash.rows;
  }
};

/// Normalizes each run of features: RMSNorm, or LayerNorm if `centered`. The gain is for one run, or for all.
struct Norm {
  Value input;
  std::vector<float> gain;
  std::vector<float> bias;
  float epsilon;
  bool centered = false;
  std::string name;  ///< of its tensors, before ".weight" and ".bias"
  size_t size = 0;   ///< of a run; 0 is that of the gain
  /// If set, a run is multiplied by its gain, and then by min(1, clip / (its Euclidean length + epsilon)).
  float clip = 0;
  Value output;

  /// Whether all runs have the same gain, and none is clipped.
  bool is_plain() const { return size == gain.size() && clip == 0; }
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

/// A row's time, and its row and column in an image. In a text all three are equal.
using Coordinates = std::array<uint32_t, 3>;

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
  size_t delay = 0;           ///< a row rotates as the position this far before its own
  std::vector<uint8_t> axes;  ///< for M-RoPE, the coordinate that each pair takes; if empty, all take the time

  const std::vector<float>& frequencies_of(bool is_long) const {
    return is_long && !long_frequencies.empty() ? long_frequencies : frequencies;
  }
  float magnitude_at(size_t position) const {
    const size_t contexts = position / original_context;
    return growth == 0 ? magnitude : magnitude * (1 + growth * math::log1p(static_cast<float>(contexts)));
  }
};

struct Rope {
  Value input;
  size_t head_size;
  std::shared_ptr<const RopeParameters> parameters;  ///< shared between layers, so that angles are computed once a step
  Value output;
};

/// A query head adds to each score a term that depends on the distance: its own weights times a row of the table.
struct RelativeBias {
  Value weights;
  std::vector<float> table;  ///< [distance][weight]; further positions get nothing
  size_t extent;             ///< of the table
  /// The score and its term are then multiplied by magnitude_at(the query's position).
  float growth = 0;
  size_t steady_length = 1;

  size_t rank() const { return table.size() / extent; }
  float magnitude_at(size_t position) const {
    return 1 + growth * math::log(std::max(1.0F, static_cast<float>(position + 1) / static_cast<float>(steady_length)));
  }
};

/// Stores the keys and values in this op's cache, then lets each token attend to its sequence up to itself.
/// With GQA, consecutive query heads share a key head. Ops with the same keys have the same values and window, and one
/// cache. Values that are the keys themselves are cached once.
struct Attention {
  static constexpr size_t kWholeSegment = 1 << 30;

  Value queries;
  Value keys;
  Value values;
  size_t head_size;
  float scale;
  size_t window = 0;               ///< how many positions a token sees, its own included; 0 is all
  float softcap = 0;               ///< if set, a score becomes softcap * tanh(score / softcap)
  std::vector<float> sinks;        ///< for each query head, the score of one more position, whose value is zero
  std::optional<Value> own_sinks;  ///< or the same for each token
  std::optional<RelativeBias> relative;
  size_t lookahead = 0;  ///< how many later positions of a bidirectional segment a token sees too
  Value output;

  /// How many of the keys and the values are cached.
  size_t cached_parts() const { return values == keys ? 1 : 2; }
  PageKind page_kind() const { return window == 0 ? kFullPages : kWindowPages; }
};

// The next three ops divide a sequence into groups of consecutive positions. A group is whole from its last position
// on.

/// Gives a group's last token the weighted mean of the group's rows, and the other tokens zeros. Each feature's weights
/// are the softmax of its gates plus their bias, or else equal.
struct Pool {
  Value input;
  size_t group;
  std::optional<Value> gates;
  std::vector<float> bias;  ///< [place in the group][feature]
  /// The output is half as wide. It pools the input's second half with the first half of the group before.
  bool overlaps = false;
  Value output;
};

/// Caches the key of each group's last token, and lists the `count` whole groups that score highest, by rising number.
/// A score is the sum of max(0, query · key) over the query heads, each times its weight. Of equal ones the earlier
/// wins.
struct Indexer {
  Value queries;
  Value keys;
  std::optional<Value> weights;
  size_t group;
  size_t count;
  Value output;  ///< ends in zeros while fewer groups are whole
};

/// As Attention, but a token sees only the groups that an Indexer chose for it, and the positions after the last whole
/// one. With summaries, it sees the summary in place of each chosen group's positions, and a window of the latest.
struct SparseAttention {
  Value queries;
  Value keys;
  Value values;
  size_t head_size;
  float scale;
  size_t group;
  std::optional<Value> chosen;     ///< or else all whole groups are
  std::optional<Value> summaries;  ///< at each group's last token; they are both key and value, as the keys then are
  size_t window = 0;
  std::vector<float> sinks;
  Value output;

  size_t cached_parts() const { return values == keys ? 1 : 2; }
  PageKind page_kind() const { return summaries ? kWindowPages : kFullPages; }
  /// How many of the latest positions the token at `position` sees, whatever was chosen.
  size_t latest_seen(size_t position) const {
    return summaries ? std::min(position + 1, window) : (position + 1) % group;
  }
};

enum class Scoring { softmax, sigmoid, root_softplus };

/// Chooses experts by their scores. A row of the output has their numbers, the best first, and then their weights.
struct Route {
  Value logits;
  size_t count;
  Scoring scoring = Scoring::softmax;
  bool normalizes = true;  ///< the weights are the scores over their sum
  float scale = 1;
  std::vector<float> bias;  ///< added to the scores for choosing alone
  /// Only the best groups of consecutive experts are open: by their best score for a softmax, else by their two best.
  size_t groups = 1;
  size_t open_groups = 1;
  /// If given, the experts are not chosen. It has their numbers, all different, and then factors for their scores.
  std::optional<Value> preset;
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
  /// What each token adds to the taps: for each head (an equal share of the features), the latest token's first.
  std::optional<Value> own_taps;
  Value output;
};

/// Each value head h has a matrix S. With t = softplus(decay), each token does S *= exp(rates[h] t), and then
///   S += key (value - Sᵀ key)ᵀ sigmoid(strength)  in the gated delta rule, or without strengths
///   S += key valueᵀ t                             in Mamba-2.
/// The output is Sᵀ query + skips[h] value.
struct LinearAttention {
  Value queries;
  Value keys;
  Value values;
  Value decays;
  std::optional<Value> strengths;
  size_t key_size;
  std::vector<float> rates;
  std::vector<float> skips;       ///< or none
  bool neighbours_share = false;  ///< a key head, or else value head h takes key head h % key heads
  Value output;

  size_t key_head_of(size_t head, size_t key_heads) const {
    return neighbours_share ? head / (rates.size() / key_heads) : head % key_heads;
  }
};

/// activation(input) * scale * factor + residual. An input narrower than the factor has a column for each equal run of
/// it.
struct Elementwise {
  Value input;
  Activation activation = Activation::none;
  float scale = 1;
  std::optional<Value> factor;
  std::optional<Value> residual;
  float limit = 0;
  float factor_limit = 0;
  Value output;
};

/// The runs of `size` features in one value or two, as hyper-connections keep their residual streams.
struct Streams {
  size_t size;
  Value first;
  std::optional<Value> rest;
};

/// Stream i of the output is the residual's, plus each input stream j times (weights + bias)[i][j].
struct MixStreams {
  Streams input;
  std::optional<Value> weights;
  std::vector<float> bias;
  std::optional<Value> gates;  ///< each feature of the input is first multiplied by the sigmoid of its gate
  std::optional<Value> residual;
  Value output;
};

/// `scale` times the dot product of each stream with the same stream of `other`, or else [query][stream].
struct DotStreams {
  Streams input;
  std::optional<Value> other;
  std::vector<float> queries;
  float scale = 1;
  Value output;
};

/// The softmax of each run of `size` features. With rounds of Sinkhorn's iteration, the runs are the rows of a square
/// matrix. Epsilon is added to it. Each round divides its rows (but the first time) and then its columns by their sums
/// plus epsilon.
struct Softmax {
  Value input;
  size_t size;
  size_t rounds = 0;
  float epsilon = 0;
  Value output;
};

/// Picks columns from two values that lie side by side, and may scale each.
struct SelectColumns {
  Value left;
  std::optional<Value> right;
  std::vector<uint32_t> columns;
  std::vector<float> factors;  ///< none, or one for each column of the output
  Value output;
};

/// Keeps the rows that the batch wants outputs for.
struct SelectRows {
  Value input;
  Value output;
};

using Op = std::variant<Embed, NgramEmbed, Norm, Matmul, GatedMatmul, Rope, Attention, Pool, Indexer, SparseAttention,
                        Route, ExpertMatmul, Convolution, LinearAttention, Elementwise, MixStreams, DotStreams, Softmax,
                        SelectColumns, SelectRows>;

}  // namespace infer
