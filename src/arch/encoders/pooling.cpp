#include "arch/encoders/pooling.h"

#include <algorithm>

#include "arch/family.h"
#include "arch/network.h"

namespace infer {
namespace {

Pooling pooling_at(const Metadata& metadata, const std::string& key) {
  const int64_t number = metadata.integer(key).value_or(0);
  if (number > static_cast<int64_t>(Pooling::rank)) throw Error("the model's {} is {}, which is unknown", key, number);
  return number < 0 ? Pooling::none : static_cast<Pooling>(number);
}

Value add_classifier(Network& net, Value x) {
  const bool is_modern = net.has("cls.norm.weight");
  if (net.has("cls.weight")) {
    x = net.linear("cls", x, net.width(x));
    x = net.add(Elementwise{x, is_modern ? net.activation("classifier.activation", "gelu") : Activation::tanh});
  } else if (net.is_bidirectional()) {
    throw Error("the reranker lacks its pooler (cls.weight), which llama.cpp's converter drops; use its folder");
  }
  if (is_modern) x = net.layer_norm("cls.norm", x, {}, false);
  // A language model ranks by its logits for "yes" and "no".
  const size_t labels = net.rows_of(kScoreMatrix);
  if (labels > (net.is_bidirectional() ? 1 : 2))
    throw Error("the model is a classifier with {} labels, but a reranker has one", labels);
  x = net.linear("cls.output", x, labels);
  return labels == 1 ? x : net.add(MixStreams{.input = {1, x}, .bias = {1, -1}});
}

Value add_dense_layers(Network& net, Value x) {
  const std::vector<int64_t> with_tanh = net.metadata().integers(embedding_key::kTanhLayers);
  for (size_t number = kFirstDenseLayer; net.has(str("dense_{}.weight", number)); ++number) {
    x = net.linear(str("dense_{}", number), x, net.rows_of(str("dense_{}.weight", number)));
    if (std::ranges::count(with_tanh, number) > 0) x = net.add(Elementwise{x, Activation::tanh});
  }
  return x;
}

void read_prompts(const Metadata& metadata, Encoder& encoder) {
  const std::span<const std::string> names = metadata.texts(embedding_key::kPromptNames);
  const std::span<const std::string> prompts = metadata.texts(embedding_key::kPrompts);
  if (names.size() != prompts.size()) throw Error("the model's prompts and their names differ in number");
  for (size_t i = 0; i < names.size(); ++i) encoder.prompts[names[i]] = prompts[i];
  encoder.default_prompt = metadata.text(embedding_key::kDefaultPrompt).value_or("");
}

}  // namespace

bool is_encoder(const Checkpoint& checkpoint) {
  const Family& family = family_named(checkpoint.metadata);
  if (family.use != Family::Use::text_or_vectors) return family.use == Family::Use::vectors;
  return pooling_at(checkpoint.metadata, str("{}.pooling_type", family.name)) != Pooling::none;
}

Pooling pooling_of(const Network& net) {
  const Pooling stated = pooling_at(net.metadata(), net.key("pooling_type"));
  if (!net.has(kScoreMatrix)) {
    if (stated == Pooling::rank) throw Error("the reranker lacks the tensor {}; use its folder", kScoreMatrix);
    return stated == Pooling::none ? Pooling::mean : stated;
  }
  if (!net.is_bidirectional()) return Pooling::last;
  if (!net.has("cls.norm.weight")) return Pooling::first;
  return pooling_at(net.metadata(), net.key("classifier.pooling_type")) == Pooling::first ? Pooling::first
                                                                                          : Pooling::mean;
}

Encoder build_encoder(Network& net, size_t width) {
  const Metadata& metadata = net.metadata();
  Encoder encoder{.pooling = pooling_of(net),
                  .ranks = net.has(kScoreMatrix),
                  .types = net.token_types(),
                  .vocabulary_size = net.vocabulary_size()};
  encoder.head = net.build_apart([&] {
    encoder.pooled = net.add_given(width);
    encoder.output = encoder.ranks ? add_classifier(net, encoder.pooled) : add_dense_layers(net, encoder.pooled);
    return std::vector{encoder.output};
  });
  const size_t positions = net.count("context_length");
  encoder.max_tokens = std::min(positions, count_in(metadata, embedding_key::kMaxTokens, {}, positions));
  encoder.normalizes = metadata.flag(embedding_key::kNormalizes).value_or(net.flag("normalize_embeddings") != false);
  encoder.has_raw_score = metadata.flag(embedding_key::kRawScore).value_or(false);
  read_prompts(metadata, encoder);
  return encoder;
}

}  // namespace infer
