// BERT, RoBERTa and XLM-RoBERTa, and nomic-bert: encoders with a norm after each half of a layer.
#include "arch/family.h"
#include "arch/importer.h"
#include "arch/network.h"
#include "arch/rotary.h"
#include "formats/transforms.h"

namespace infer {
namespace {

/// The first checkpoints call a norm's tensors gamma and beta.
void take_bert_norm(Importer& importer, std::string_view module, std::string_view name) {
  importer.take(module, name);
  importer.take_tensor(str("{}.gamma", module), str("{}.weight", name));
  importer.take_tensor(str("{}.beta", module), str("{}.bias", name));
}

void import_bert_like(Importer& importer) {
  importer.assume(R"({"type_vocab_size": 2, "layer_norm_eps": 1e-12})");
  importer.set_layers(importer.config().count("num_hidden_layers"));
  importer.copy_count("hidden_size", "embedding_length");
  importer.copy_count("intermediate_size", "feed_forward_length");
  importer.copy_count("num_attention_heads", "attention.head_count");
  importer.copy_number("layer_norm_eps", "attention.layer_norm_epsilon");
  importer.set("attention.causal", false);
  importer.metadata().set("tokenizer.ggml.token_type_count", importer.config().count("type_vocab_size"));
  for (const char* prefix : {"bert.", "roberta.", "nomic_bert."}) importer.replace_prefix(prefix);
  importer.take("embeddings.word_embeddings", "token_embd");
  importer.take("embeddings.token_type_embeddings", "token_types");
  take_bert_norm(importer, "embeddings.LayerNorm", "token_embd_norm");
  if (importer.is_classifier()) {
    for (const char* module : {"pooler.dense", "classifier.dense"}) importer.take(module, "cls");
    for (const char* module : {"classifier", "classifier.out_proj"}) importer.take(module, "cls.output");
  }
  for (const char* unused : {"pooler.", "cls.", "lm_head.", "embeddings.position_ids", "embeddings.token_type_ids"})
    importer.ignore_all(unused);
}

void import_bert(Importer& importer) {
  import_bert_like(importer);
  const Config& config = importer.config();
  config.require("position_embedding_type", R"("absolute")");
  config.require("is_decoder", "false");
  importer.copy_activation("hidden_act", "hidden_activation", "gelu");
  // RoBERTa's positions start after its padding token's id.
  const size_t first = config.text("model_type") == "bert"
                           ? 0
                           : 1 + (config.mentions("pad_token_id") ? config.count_or_zero("pad_token_id") : 1);
  const uint32_t positions = config.count("max_position_embeddings");
  if (first >= positions) throw config.unsupported("pad_token_id");
  importer.set("context_length", static_cast<uint32_t>(positions - first));
  importer.take("embeddings.position_embeddings", "position_embd", [&](const Tensor& table) {
    return table.rows() == positions ? slice_rows(table, first, positions - first) : table;
  });
  importer.take("encoder.layer.#.attention.self.query", "blk.#.attn_q");
  importer.take("encoder.layer.#.attention.self.key", "blk.#.attn_k");
  importer.take("encoder.layer.#.attention.self.value", "blk.#.attn_v");
  importer.take("encoder.layer.#.attention.output.dense", "blk.#.attn_output");
  take_bert_norm(importer, "encoder.layer.#.attention.output.LayerNorm", "blk.#.attn_output_norm");
  importer.take("encoder.layer.#.intermediate.dense", "blk.#.ffn_up");
  importer.take("encoder.layer.#.output.dense", "blk.#.ffn_down");
  take_bert_norm(importer, "encoder.layer.#.output.LayerNorm", "blk.#.layer_output_norm");
}

void import_nomic_bert(Importer& importer) {
  importer.alias({{"n_layer", "num_hidden_layers"},
                  {"n_embd", "hidden_size"},
                  {"n_inner", "intermediate_size"},
                  {"n_head", "num_attention_heads"},
                  {"layer_norm_epsilon", "layer_norm_eps"},
                  {"max_trained_positions", "max_position_embeddings"},
                  {"rotary_emb_base", "rope_theta"}});
  importer.assume(R"({"max_position_embeddings": 2048, "rope_theta": 1000})");
  import_bert_like(importer);
  const Config& config = importer.config();
  for (const auto& [key, usual] : {std::pair{"activation_function", R"("swiglu")"},
                                   {"hidden_act", R"("silu")"},
                                   {"prenorm", "false"},
                                   {"causal", "false"},
                                   {"rotary_emb_fraction", "1"},
                                   {"rotary_emb_interleaved", "false"},
                                   {"moe_every_n_layers", "0"}})
    config.require(key, usual);
  // Its dynamic scaling of RoPE would begin only past this context.
  importer.copy_count("max_position_embeddings", "context_length");
  const std::optional<Config> rotary = config.section("rope_parameters");
  importer.set("rope.freq_base", static_cast<float>((rotary ? *rotary : config).required_number("rope_theta")));
  importer.take("emb_ln", "token_embd_norm");
  importer.take("encoder.layers.#.attn.Wqkv", "blk.#.attn_qkv");
  importer.take("encoder.layers.#.attn.out_proj", "blk.#.attn_output");
  importer.take("encoder.layers.#.norm1", "blk.#.attn_output_norm");
  importer.take("encoder.layers.#.mlp.fc11", "blk.#.ffn_up");
  importer.take("encoder.layers.#.mlp.fc12", "blk.#.ffn_gate");
  importer.take("encoder.layers.#.mlp.fc2", "blk.#.ffn_down");
  importer.take("encoder.layers.#.norm2", "blk.#.layer_output_norm");
}

Value build_bert(Network& net) {
  const Heads heads = net.heads();
  const Activation activation = net.activation("hidden_activation", "gelu");

  Value x = net.layer_norm("token_embd_norm", net.add_positions(net.add_token_types(net.embed_tokens())));
  net.for_each_layer([&] {
    x = net.layer_norm("attn_output_norm",
                       net.add_linear("attn_output", net.attend(net.project_heads(x, heads), heads), x));
    const Value inner = net.linear("ffn_up", x, net.count("feed_forward_length"), activation);
    x = net.layer_norm("layer_output_norm", net.add_linear("ffn_down", inner, x));
  });
  return x;
}

Value build_nomic_bert(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::halves);

  Value x = net.layer_norm("token_embd_norm", net.add_token_types(net.embed_tokens()));
  net.for_each_layer([&] {
    const Value attended = net.attend(net.rotate(net.project_heads(x, heads), heads, rope), heads);
    x = net.layer_norm("attn_output_norm", net.add_linear("attn_output", attended, x));
    x = net.layer_norm("layer_output_norm", net.add_linear("ffn_down", net.gated(x, Activation::silu), x));
  });
  return x;
}

}  // namespace

Family bert_family() {
  return {.name = "bert",
          .model_types = {"bert", "roberta", "xlm-roberta"},
          .import = import_bert,
          .build = build_bert,
          .ignored_by_llama_cpp = {"hidden_activation"},
          .use = Family::Use::vectors};
}

Family nomic_bert_family() {
  return {.name = "nomic-bert",
          .model_types = {"nomic_bert"},
          .import = import_nomic_bert,
          .build = build_nomic_bert,
          .use = Family::Use::vectors};
}

}  // namespace infer
