// Recovering a decoder from an ONNX graph, from its logits back to its embedding. Each step takes a value, and notes
// the weights and sizes of what computes it.
#pragma once

#include <set>

#include "formats/onnx/matcher.h"
#include "formats/onnx/onnx.h"

namespace infer::onnx {

class Recovery : public Matcher {
 public:
  struct Linear {
    Name input;
    Name product;  ///< before the bias
    Tensor weight;
    std::optional<Tensor> bias;
  };

  struct Attention {
    Linear queries, keys, values;
    size_t head_size;
    double scale;
    std::optional<Tensor> query_gain, key_gain;
  };

  /// Of a norm.
  struct Normed {
    Tensor gain;
    Name input;  ///< empty if the norm adds its terms itself, and nothing else reads the sum
    std::optional<std::pair<Name, Name>> terms;  ///< if the input is a sum
  };

  explicit Recovery(const Graph& graph) : Matcher(graph) {}

  Decoder recover() &&;

  Linear linear(Name value);
  Normed norm(Name value);
  /// A constant of floats with this many axes.
  Tensor floats(Name value, size_t axes) const;
  /// Whether this is the first value for that role. Throws if a layer had another.
  bool note_shared(const std::string& role, Name value);
  void set_rope(Decoder::RopeParameters rope) { decoder_.rope = std::move(rope); }

 private:
  Normed layer(const Normed& next);
  void add_embedding(Name value, Linear head);
  Tensor packed_matrix(Name node, const Match& inputs, size_t rows, size_t columns);
  void add(const std::string& name, Tensor tensor);
  void add(const std::string& module, const Linear& linear);
  void note_size(const std::string& key, double size, Name value);

  Decoder decoder_;
  std::vector<std::vector<Tensor>> layers_;  ///< the last layer first, between two lists of the rest
  std::set<const std::byte*> matrices_;      ///< so that a small file cannot stand for a huge model
  std::map<std::string, Name> shared_;
  std::set<size_t> widths_;
  bool has_expanded_ = false;
};

/// onnxruntime-genai's GroupQueryAttention.
Recovery::Attention fused_attention(Recovery& recovery, Name value);
/// What tracing transformers gives, as optimum does.
Recovery::Attention traced_attention(Recovery& recovery, Name value);

}  // namespace infer::onnx
