// ModernBERT: an encoder with RoPE, a norm before each half of a layer, and a window in most layers.
#include "arch/encoders/pooling.h"
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/network.h"

namespace infer {
namespace {

constexpr size_t kModernBertPeriod = 3;

void import_modern_classifier(Importer& importer) {
  const bool is_mean = importer.config().text("classifier_pooling") == "mean";
  importer.set("classifier.pooling_type", static_cast<uint32_t>(is_mean ? Pooling::mean : Pooling::first));
  importer.copy_activation("classifier_activation", "classifier.activation", "gelu");
  importer.take("head.dense", "cls");
  importer.take("head.norm", "cls.norm");
  importer.take("classifier", "cls.output");
}

void import_modern_bert(Importer& importer) {
  importer.alias({{"global_rope_theta", "rope_theta"}, {"local_rope_theta", "rope_local_base_freq"}});
  importer.assume(R"({"rope_theta": 160000, "norm_eps": 1e-5, "local_attention": 128})");
  const Config& config = importer.config();
  importer.set_layers(config.count("num_hidden_layers"));
  importer.copy_count("max_position_embeddings", "context_length");
  importer.copy_count("hidden_size", "embedding_length");
  importer.copy_count("intermediate_size", "feed_forward_length");
  importer.copy_count("num_attention_heads", "attention.head_count");
  importer.copy_number("norm_eps", "attention.layer_norm_epsilon");
  importer.copy_activation("hidden_activation", "hidden_activation", "gelu");
  importer.set("attention.causal", false);
  importer.copy_count("local_attention", "attention.sliding_window");
  if (config.is_set("layer_types")) {
    importer.set("attention.sliding_window_pattern", layers_of_type(importer, "sliding_attention", kModernBertPeriod));
  } else {
    importer.set("attention.sliding_window_pattern",
                 config.optional_count("global_attn_every_n_layers").value_or(kModernBertPeriod));
  }
  import_rope(importer, config.count("hidden_size") / config.count("num_attention_heads"), {.has_local_base = true});

  importer.take("embeddings.tok_embeddings", "token_embd");
  importer.take("embeddings.norm", "token_embd_norm");
  importer.take("layers.#.attn_norm", "blk.#.attn_norm");
  importer.take("layers.#.attn.Wqkv", "blk.#.attn_qkv");
  importer.take("layers.#.attn.Wo", "blk.#.attn_output");
  importer.take("layers.#.mlp_norm", "blk.#.ffn_norm");
  importer.take("layers.#.mlp.Wi", "blk.#.ffn_up");
  importer.take("layers.#.mlp.Wo", "blk.#.ffn_down");
  importer.take("final_norm", "output_norm");
  if (importer.is_classifier()) import_modern_classifier(importer);
  for (const char* unused : {"head.", "decoder."}) importer.ignore_all(unused);
}

Value build_modern_bert(Network& net) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const Heads heads = net.heads();
  const auto global = read_rope(net, heads.size, Pairing::halves);
  const auto local = read_local_rope(net, heads.size);
  const Activation activation = net.activation("hidden_activation", "gelu");
  const auto norm = [&](std::string_view name, Value x) { return net.layer_norm(name, x, {}, false); };

  Value x = norm("token_embd_norm", net.embed_tokens());
  net.for_each_layer([&] {
    // Unlike in other families, it is the first layer of each period that sees everything.
    const bool is_local = net.metadata().is_array(net.key(kPattern))
                              ? net.is_set_for_layer(kPattern, kModernBertPeriod)
                              : net.layer() % net.count(kPattern, kModernBertPeriod) != 0;
    const size_t window = net.count("attention.sliding_window", 0);
    const QueryKeyValue projected = net.project_heads(net.layer() == 0 ? x : norm("attn_norm", x), heads);
    const Value attended =
        net.attend(net.rotate(projected, heads, is_local ? local : global), heads, {is_local ? window : 0});
    x = net.add_linear("attn_output", attended, x);
    x = net.add_linear("ffn_down", net.gated(norm("ffn_norm", x), activation), x);
  });
  return norm("output_norm", x);
}

}  // namespace

Family modern_bert_family() {
  return {.name = "modern-bert",
          .model_types = {"modernbert"},
          .import = import_modern_bert,
          .build = build_modern_bert,
          .use = Family::Use::vectors};
}

}  // namespace infer
