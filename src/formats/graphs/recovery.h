// Recovering a decoder from a graph, from its logits back to its embedding. Each step takes a value, and notes the
// weights and sizes of what computes it. This class knows how a layer's parts connect, and a format's own class how
// each part is spelled.
#pragma once

#include "formats/graphs/decoder.h"
#include "formats/graphs/matcher.h"

namespace infer::graphs {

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
    Decoder::RopeParameters rope;
  };

  /// Of a norm.
  struct Normed {
    Tensor gain;
    Name input;  ///< empty if the norm adds its terms itself, and nothing else reads the sum
    std::optional<std::pair<Name, Name>> terms;  ///< if the input is a sum
  };

  using Matcher::Matcher;
  Recovery(const Recovery&) = delete;
  Recovery& operator=(const Recovery&) = delete;
  virtual ~Recovery() = default;

  Decoder recover() &&;

 protected:
  static constexpr size_t kWidestHead = 1 << 16;

  /// The product that gives the logits.
  virtual Linear head() { return linear(graph().logits); }
  virtual Linear linear(Name value) = 0;
  virtual std::optional<Normed> find_norm(Name value) = 0;
  /// Gives $gate, which is activated, and $up.
  virtual Match gated(Name value) = 0;
  virtual Attention attention(Name value) = 0;
  /// Adds the embedding, and the head unless that is the same.
  virtual void add_embedding(Name value, Linear head) = 0;

  Normed norm(Name value);
  /// From a row of each pair's cosine for each position, and the same of sines. The usual noise is that of halves.
  Decoder::RopeParameters rope_of_tables(const Tensor& cosines, const Tensor& sines, Name value,
                                         double noise = 0x1p-9) const;
  void add(const std::string& name, Tensor tensor);
  /// Throws if a layer had another.
  void note_size(const std::string& key, double size, Name value);
  /// For each tensor of the model, so that a small file cannot stand for a huge one.
  void note_stored(const Tensor& tensor, Name value);
  void note_packing(const std::string& words, const Tensor& matrix);

 private:
  Normed layer(const Normed& next);
  /// Gemma's norm on what half a layer adds, which `value` is moved to before.
  std::optional<Tensor> outer_gain(Name& value);
  void add(const std::string& module, const Linear& linear);

  Decoder decoder_;
  std::vector<std::vector<Tensor>> layers_;  ///< the last layer first, between two lists of the rest
  std::set<std::string> packings_;
  uint64_t stored_bytes_ = 0;
  bool has_outer_norms_ = false;
  bool has_expanded_ = false;
};

}  // namespace infer::graphs
