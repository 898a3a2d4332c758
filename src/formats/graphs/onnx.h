// How onnxruntime-genai and optimum spell a decoder in ONNX.
#pragma once

#include "formats/graphs/recovery.h"

namespace infer::graphs {

class OnnxRecovery : public Recovery {
 public:
  explicit OnnxRecovery(const Graph& graph)
      : Recovery(graph, "a Llama, Mistral, Qwen2 or Qwen3 decoder as onnxruntime-genai or optimum exports it") {}

 private:
  Linear linear(Name value) override;
  std::optional<Normed> find_norm(Name value) override;
  Match gated(Name value) override;
  Attention attention(Name value) override;
  void add_embedding(Name value, Linear head) override;

  Tensor packed_matrix(Name node, const Match& inputs, size_t rows, size_t columns);
  /// A constant of floats with this many axes.
  Tensor floats(Name value, size_t axes) const;
  /// Whether this is the first value for that role. Throws if a layer had another.
  bool note_shared(const std::string& role, Name value);

  /// onnxruntime-genai's GroupQueryAttention.
  Attention fused_attention(Name value);
  /// Of a norm on each head, which `value` is moved to before.
  std::optional<Tensor> fused_head_gain(Name& value);

  /// What tracing transformers gives, as optimum does.
  Attention traced_attention(Name value);
  /// [batch, heads, tokens, size] from a product.
  Linear traced_heads(Name value, size_t& size, std::optional<Tensor>& gain);
  Name before_rope(Name value);
  /// What is appended to the cache, and perhaps repeated for each query head.
  Name before_cache(Name value) const;

  std::map<std::string, Name> shared_;
  Decoder::RopeParameters rope_;
};

}  // namespace infer::graphs
