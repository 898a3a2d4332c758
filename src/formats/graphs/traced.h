// Recovering a decoder that was traced from transformers, as for OpenVINO and Core ML. Both keep its arithmetic, each
// under its own names.
#pragma once

#include "formats/graphs/recovery.h"

namespace infer::graphs {

/// A tensor that a graph holds as it is, or computes from constants.
struct Weights {
  Tensor tensor;
  Tensor stored;        ///< the largest of those constants
  std::string packing;  ///< in words, if it is computed
};

/// A format's patterns. Any one of a list may match, and the comments say what it must give.
struct Spelling {
  using Patterns = Matcher::Patterns;

  std::string_view exporter;
  /// Nothing if the value is not one of the format's kinds of weights.
  std::optional<Weights> (*find_weights)(const Matcher& matcher, Name value);

  Patterns sum, product;  ///< $a and $b, element by element
  Patterns linear;        ///< $x, $matrix with a row for each output, and perhaps $bias
  Patterns normalized;    ///< $x and $epsilon
  Patterns silu, gelu;    ///< $gate and $up
  Patterns softcap;       ///< $x, $cap, and $divisor or $reciprocal
  Patterns lookup;        ///< $table and $tokens
  Patterns token_steps;   ///< $x, from which the same ids come in another type

  Patterns attention;    ///< $queries, $keys, $values, and perhaps $mask and $scale
  Patterns cache_steps;  ///< $x, which is appended to the cache, read from it, or repeated for each query head
  Patterns swap;         ///< $x, whose axes of tokens and of heads change places
  Patterns reshape;      ///< $x

  Patterns rotation;      ///< $x, its halves $low and $high, $cosines and $sines
  Patterns table_steps;   ///< $x, which gets an axis, or from whose rows some are picked
  Patterns cosine, sine;  ///< $angles
  Patterns angles;        ///< $frequencies and $positions

  std::string_view shape_op;
  std::string_view matrix_op;
  /// A mask has one of these. There are none if the caller gives the mask.
  std::vector<std::string_view> order_ops;
};

const Spelling& openvino_spelling();
const Spelling& coreml_spelling();

class TracedRecovery : public Recovery {
 public:
  TracedRecovery(const Graph& graph, const Spelling& spelling)
      : Recovery(graph, str("a Llama, Mistral, Qwen or Gemma decoder as {} exports it", spelling.exporter)),
        spelling_(spelling) {}

 private:
  Linear head() override;
  Linear linear(Name value) override;
  std::optional<Normed> find_norm(Name value) override;
  Match gated(Name value) override;
  Attention attention(Name value) override;
  void add_embedding(Name value, Linear head) override;

  Tensor matrix(Name value);
  Tensor vector(Name value);
  /// The number that `value` is a multiple by, which it is moved to before; or 1.
  double factor_of(Name& value) const;
  /// [batch, heads, tokens, size] from a product.
  Linear heads(Name value, size_t& size, std::optional<Tensor>& gain);
  /// `value` is moved to before the rotation.
  Decoder::RopeParameters rope(Name& value);
  Decoder::RopeParameters rope_of(Name cosines, Name sines);
  /// For positions and masks: the operators that compute a value from the inputs and from shapes.
  std::set<std::string_view> ops_behind(Name value, std::string_view what) const;

  const Spelling& spelling_;
  std::map<std::pair<Name, Name>, Decoder::RopeParameters> ropes_;  ///< by their cosines and sines
};

}  // namespace infer::graphs
