// Gemma 2 and 3, and EmbeddingGemma: a norm before and after each half of a layer, and a window in most layers.
#include <cmath>

#include "arch/family.h"
#include "arch/gemma.h"
#include "arch/llama_like.h"
#include "arch/network.h"

namespace infer {
namespace {

struct Generation {
  size_t period;        ///< of the layers without a window
  size_t large_layers;  ///< of the 27B model, which scales its scores by its width instead of its heads' size

  double usual_scale(size_t layers, size_t width, size_t heads, size_t head_size) const {
    return 1 / std::sqrt(layers == large_layers ? width / heads : head_size);
  }
};

constexpr Generation kSecond = {2, 46};
constexpr Generation kThird = {6, 62};

uint32_t import_gemma(Importer& importer, const Generation& generation) {
  importer.assume(R"({"num_hidden_layers": 26, "sliding_window": 4096, "query_pre_attn_scalar": 256})");
  const Config& config = importer.config();
  const uint32_t head_size = import_gemma_like(importer);
  importer.change("norm.weight", plus_one);
  import_window_pattern(importer, generation.period);
  const double scale = 1 / std::sqrt(config.count("query_pre_attn_scalar"));
  if (scale != generation.usual_scale(importer.layers(), config.count("hidden_size"),
                                      config.count("num_attention_heads"), head_size))
    importer.set("attention.scale", static_cast<float>(scale));
  return head_size;
}

void import_gemma2(Importer& importer) {
  importer.config().require("use_bidirectional_attention", "false");
  importer.assume(R"({"max_position_embeddings": 8192, "attn_logit_softcapping": 50, "final_logit_softcapping": 30})");
  import_rope(importer, import_gemma(importer, kSecond));
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"})
    importer.set(key, static_cast<float>(importer.config().number(key).value_or(0)));
}

void import_gemma3(Importer& importer) {
  if (importer.config().number("attn_logit_softcapping"))
    throw importer.config().unsupported("attn_logit_softcapping", "null");
  importer.assume(R"({"rope_theta": 1e6})");
  import_rope(importer, import_gemma(importer, kThird), {.has_local_base = true});
}

void import_gemma_embedding(Importer& importer) {
  importer.excuse_head();
  import_gemma3(importer);
  importer.set("attention.causal", false);
}

Value build_gemma(Network& net, const Generation& generation) {
  const bool is_second = &generation == &kSecond;
  const Heads heads = net.heads();
  const size_t width = net.count("embedding_length");
  const size_t window = net.count("attention.sliding_window", is_second ? 4096 : 0);
  const auto global = read_rope(net, heads.size, Pairing::halves);
  const auto local = is_second ? global : read_local_rope(net, heads.size);
  AttentionOptions options = {
      .scale = net.number("attention.scale", generation.usual_scale(net.layers(), width, heads.queries, heads.size)),
      .softcap = is_second ? net.number("attn_logit_softcapping", 50) : 0,
      .sees_whole_images = true};

  Value x = net.embed_tokens(std::sqrt(width));
  net.for_each_layer([&] {
    options.window = net.is_set_for_layer("attention.sliding_window_pattern", generation.period) ? window : 0;
    QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    if (!is_second) projected = net.norm_heads(projected, heads);
    const Value attended =
        net.attend(net.rotate(projected, heads, options.window != 0 ? local : global), heads, options);
    x = net.sum(net.rms_norm("post_attention_norm", net.linear("attn_output", attended, width)), x);
    const Value inner = net.gated(net.rms_norm("ffn_norm", x), Activation::gelu);
    x = net.sum(net.rms_norm("post_ffw_norm", net.linear("ffn_down", inner, width)), x);
  });
  return net.logits(net.rms_norm("output_norm", x), 1, net.number("final_logit_softcapping", is_second ? 30 : 0));
}

}  // namespace

uint32_t import_gemma_like(Importer& importer) {
  importer.assume(
      R"({"hidden_size": 2304, "intermediate_size": 9216, "num_attention_heads": 8, "num_key_value_heads": 4,
                      "head_dim": 256, "max_position_embeddings": 131072, "tie_word_embeddings": true})");
  const Config& config = importer.config();
  if (config.text("hidden_activation").value_or("gelu_pytorch_tanh") != "gelu_pytorch_tanh")
    throw config.unsupported("hidden_activation", "gelu_pytorch_tanh");
  const uint32_t head_size = import_sizes(importer);
  importer.copy_number("final_logit_softcapping", "final_logit_softcapping");
  importer.take("layers.#.post_attention_layernorm", "blk.#.post_attention_norm");
  importer.take("layers.#.pre_feedforward_layernorm", "blk.#.ffn_norm");
  importer.take("layers.#.post_feedforward_layernorm", "blk.#.post_ffw_norm");
  import_usual_names(importer);
  return head_size;
}

Family gemma2_family() {
  return {.name = "gemma2",
          .model_types = {"gemma2"},
          .import = import_gemma2,
          .build = [](Network& net) { return build_gemma(net, kSecond); },
          .ignored_by_llama_cpp = {"attention.scale"}};
}

Family gemma_embedding_family() {
  return {.name = "gemma-embedding",
          .model_types = {"gemma3_text"},
          .import = import_gemma_embedding,
          .build = [](Network& net) { return build_gemma(net, kThird); },
          .ignored_by_llama_cpp = {"attention.scale"},
          .claims = [](const Config& config) { return config.flag("use_bidirectional_attention") == true; },
          .use = Family::Use::vectors};
}

Family gemma3_family() {
  return {.name = "gemma3",
          .model_types = {"gemma3_text"},
          .import = import_gemma3,
          .build = [](Network& net) { return build_gemma(net, kThird); },
          .multimodal_types = {"gemma3"},
          .ignored_by_llama_cpp = {"attention.scale"}};
}

}  // namespace infer
