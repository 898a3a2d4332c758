// Building a model's graph from its checkpoint, out of the layers that families share.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "arch/encoders/pooling.h"
#include "arch/weights.h"
#include "graph/graph.h"

namespace infer {

struct Tower;

struct ModelGraph {
  /// Given values. A token has a one and zeros, and a row of an image a zero and the tower's output.
  struct ImageInputs {
    Value is_token, rows;
    bool has_coordinates = false;   ///< some RoPE takes rows and columns
    bool is_bidirectional = false;  ///< the rows of an image see each other in some layers
  };

  /// From the model's `source` at a position, given to it with the next token, it predicts the token after that.
  /// Its `hidden` can take the source's place for one more.
  struct MtpHead {
    Value source;
    Graph graph;
    Value given, hidden, logits;
  };

  Graph graph;
  Value logits;  ///< or an encoder's hidden rows
  size_t context_length;
  bool learned_positions;  ///< so the context cannot be exceeded
  std::optional<MtpHead> mtp_head;
  std::optional<Encoder> encoder;
  std::optional<ImageInputs> images;
};

/// Throws unless the checkpoint is a whole model of a known family, with no tensor left over, and no key about RoPE
/// or attention. With a tower, it takes that one's rows too.
ModelGraph build_graph(const Checkpoint& checkpoint, std::span<const LoadedAdapter> adapters = {},
                       const Tower* tower = nullptr);

struct Heads {
  size_t queries;
  size_t keys;
  size_t size;
};

struct QueryKeyValue {
  Value queries, keys, values;
};

/// As the members of SparseAttention.
struct Sparsity {
  size_t group;
  std::optional<Value> chosen;
  std::optional<Value> summaries;
};

/// As the members of Attention.
struct AttentionOptions {
  size_t window = 0;            ///< in a bidirectional network, half of it lies on each side
  std::optional<double> scale;  ///< or one over the root of the head's size
  double softcap = 0;
  std::vector<float> sinks;
  std::optional<Value> own_sinks;
  std::optional<RelativeBias> relative;
  std::optional<Sparsity> sparsity;
  bool keeps_rows = false;  ///< even in the last layer, since more ops that mix tokens or need positions follow
  bool sees_whole_images = false;
};

struct NetworkOptions {
  bool is_bidirectional = false;
  bool keeps_all_rows = false;
  bool is_encoder = false;  ///< so that logits() gives its input
  const Tower* tower = nullptr;
};

/// Columns [first, first + count) of each run of `stride`, within `width`.
std::vector<uint32_t> columns_of_each(size_t width, size_t stride, size_t first, size_t count);

class Network : public Weights {
 public:
  Network(const Checkpoint& checkpoint, std::string_view architecture, std::span<const LoadedAdapter> adapters,
          const NetworkOptions& options);

  bool is_bidirectional() const { return options_.is_bidirectional; }
  Heads heads() const;
  size_t width(Value x) const { return graph_.width(x); }
  size_t vocabulary_size() { return find("token_embd.weight").rows(); }

  void for_each_layer(const std::function<void()>& add_layer);
  /// For a model that goes through some layers more than once.
  void visit_layers(std::span<const size_t> order, const std::function<void()>& add_layer);
  /// For an op that no shared layer has.
  auto add(auto op) { return graph_.add(std::move(op)); }
  // If an input of these has only the wanted rows, the others lose theirs too.
  Value add(Elementwise op);
  Value add(MixStreams op);
  Value add(Route op);

  Value add_given(size_t width) { return graph_.add_given(width); }
  /// The rows of images take their tokens' places, as they are in the model's first call.
  Value embed_tokens(double scale = 1);
  /// Adds to the rows of images what the tower has for the end of this layer, if anything (DeepStack).
  Value add_image_features(Value x);
  /// Whether M-RoPE's sections matter. Asking says that the family follows them.
  bool wants_coordinates();
  Value add_positions(Value x);
  /// BERT's, which tell the two texts of a pair apart.
  Value add_token_types(Value x);
  const std::optional<Value>& token_types() const { return token_types_; }
  /// Over each run of `size` features, or else the whole width.
  Value rms_norm(std::string_view name, Value x, std::optional<size_t> size = {});
  /// The same, with a gain that is no tensor of its own.
  Value rms_norm(Value x, std::vector<float> gain, std::optional<double> epsilon = {});
  /// With a gain of one.
  Value unit_norm(Value x, size_t size, std::optional<double> epsilon = {}) {
    return rms_norm(x, std::vector<float>(size, 1), epsilon);
  }
  /// Over each run of `size` features, with a gain for every feature.
  Value grouped_norm(std::string_view name, Value x, size_t size);
  Value layer_norm(std::string_view name, Value x, std::optional<double> epsilon = {}, bool needs_bias = true);
  Value columns(Value x, size_t first, size_t count) {
    return add(SelectColumns{x, {}, columns_of_each(first + 1, 1, first, count)});
  }
  Value side_by_side(Value left, Value right);
  Value sum(Value x, Value residual) { return add(Elementwise{.input = x, .residual = residual}); }
  std::vector<Value> project(Value x, std::vector<Linear> matrices);
  Value linear(std::string_view name, Value x, size_t outputs, Activation activation = Activation::none);
  /// residual + scale * name(x)
  Value add_linear(std::string_view name, Value x, Value residual, double scale = 1);
  /// From three matrices, or from one that stacks them.
  QueryKeyValue project_heads(Value x, const Heads& heads);
  /// With attn_q_norm and attn_k_norm.
  QueryKeyValue norm_heads(QueryKeyValue projected, const Heads& heads);
  QueryKeyValue rotate(QueryKeyValue projected, const Heads& heads, const std::shared_ptr<const RopeParameters>& rope);
  Value attend(const QueryKeyValue& projected, const Heads& heads, AttentionOptions options = {});
  /// A tensor of features by taps, or some features of it.
  Value convolve(const Tensor& taps, Value x, Activation activation, std::vector<float> bias = {});
  /// After the last layer has mixed its tokens, only the rows whose logits are wanted go on. attend() calls this.
  Value wanted_rows(Value mixed);
  /// Those rows in any layer.
  Value output_rows(Value x) { return graph_.shape(x).selected ? x : graph_.add(SelectRows{x}); }
  /// activation(ffn_gate(x)) * ffn_up(x), where ffn_up may hold both.
  Value gated(Value x, Activation activation);
  /// Through the output matrix, or else the token embedding.
  Value logits(Value x, double scale = 1, double softcap = 0);

  /// Whether there is one. If so, all rows go on to the last norm, for add_mtp_head().
  bool expect_mtp_head();
  /// `add_layer` takes the given value and gives the hidden one, with the names of the first layer after the model's.
  /// `read_out` makes of that what the output matrix takes, if the two differ.
  void add_mtp_head(Value source, const std::function<Value(Value)>& add_layer,
                    const std::function<Value(Value)>& read_out = std::identity());

  /// A graph of its own, of what `build` adds. It keeps the values that `build` returns.
  Graph build_apart(const std::function<std::vector<Value>()>& build);

  ModelGraph finish(Value logits) &&;
  Graph finish(std::span<const Value> kept) &&;

 private:
  /// Only the wanted rows, if `other` has only those.
  Value rows_like(Value x, Value other);
  Linear head(Value x);

  Value image_part(size_t number);

  NetworkOptions options_;
  Graph graph_;
  bool learned_positions_ = false;
  std::optional<Value> token_types_;
  std::optional<ModelGraph::ImageInputs> images_;
  size_t image_parts_used_ = 0;
  std::optional<double> embedding_scale_;
  std::optional<ModelGraph::MtpHead> mtp_head_;
};

}  // namespace infer
