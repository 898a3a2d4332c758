// Nemotron-H: each layer is one of Mamba-2, attention without positions, or a feed-forward layer with a squared ReLU,
// which may be a mixture of experts in a narrower space.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/limits.h"
#include "arch/llama_like.h"
#include "arch/mamba2.h"

namespace infer {
namespace {

/// As config.json's pattern has them: M for Mamba-2, * for attention, - for a dense layer and E for experts.
std::string nemotron_layers(const Config& config) {
  constexpr std::pair<std::string_view, char> kLetters[] = {{"mamba", 'M'},     {"linear_attention", 'M'},
                                                            {"attention", '*'}, {"full_attention", '*'},
                                                            {"mlp", '-'},       {"moe", 'E'}};
  const char* key = config.is_set("layers_block_type") ? "layers_block_type" : "layer_types";
  std::string letters;
  for (const std::string& type : config.texts(key)) {
    const auto* known = std::ranges::find(kLetters, type, &std::pair<std::string_view, char>::first);
    letters += known == std::end(kLetters) ? '?' : known->second;
  }
  if (letters.empty()) letters = config.text(key = "hybrid_override_pattern").value_or("");
  if (letters.empty() || letters.find_first_not_of("M*-E") != std::string::npos)
    throw config.unsupported(key, "Mamba-2, attention, dense layers and experts");
  return letters;
}

bool has_nemotron_experts(const Config& config) { return nemotron_layers(config).find('E') != std::string::npos; }

void take_nemotron_matrices(Importer& importer) {
  importer.replace_prefix("backbone.");
  take_mamba2_matrices(importer, "layers.#.mixer");
  importer.take("embeddings", "token_embd");
  for (const auto& [module, name] : {std::pair{"q_proj", "attn_q"},
                                     {"k_proj", "attn_k"},
                                     {"v_proj", "attn_v"},
                                     {"o_proj", "attn_output"},
                                     {"up_proj", "ffn_up"},
                                     {"down_proj", "ffn_down"},
                                     {"gate", "ffn_gate_inp"},
                                     {"shared_experts.up_proj", "ffn_up_shexp"},
                                     {"shared_experts.down_proj", "ffn_down_shexp"},
                                     {"fc1_latent_proj", "ffn_latent_down"},
                                     {"fc2_latent_proj", "ffn_latent_up"}})
    importer.take(str("layers.#.mixer.{}", module), str("blk.#.{}", name));
}

void import_nemotron_experts(Importer& importer) {
  const Config& config = importer.config();
  import_routing(importer, Scoring::sigmoid);
  importer.copy_count("moe_shared_expert_intermediate_size", "expert_shared_feed_forward_length");
  if (config.is_set("moe_latent_size")) importer.copy_count("moe_latent_size", "moe_latent_size");
  importer.take_tensor("layers.#.mixer.gate.e_score_correction_bias", "blk.#.exp_probs_b.bias");
  import_experts(importer, config.count("n_routed_experts"), {.module = "mixer.experts", .gate = ""});
}

void import_nemotron_h(Importer& importer) {
  const std::string letters = nemotron_layers(importer.config());
  importer.alias({{"attention_head_dim", "head_dim"}, {"mamba_n_groups", "n_groups"}, {"mamba_d_conv", "conv_kernel"}});
  importer.assume(str(R"({{"num_hidden_layers": {}, "layer_norm_epsilon": 1e-5, "n_groups": 8, "conv_kernel": 4,
                          "norm_topk_prob": true, "n_group": 1, "topk_group": 1}})",
                      letters.size()));
  const Config& config = importer.config();
  config.require("mlp_hidden_act", R"("relu2")");
  config.require("mamba_hidden_act", R"("silu")");
  config.require("sliding_window", "null");
  import_sizes(importer);
  importer.set_layers(std::min(letters.size(), kMostLayers + 1));
  for (const char* key : {"attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon"})
    importer.copy_number("layer_norm_epsilon", key);
  std::vector<uint32_t> key_heads, inner;
  for (const char letter : letters) {
    key_heads.push_back(letter == '*' ? importer.count("attention.head_count_kv") : 0);
    inner.push_back(letter == '-'   ? config.count("intermediate_size")
                    : letter == 'E' ? config.count("moe_intermediate_size")
                                    : 0);
  }
  importer.set("attention.head_count_kv", key_heads);
  importer.set("feed_forward_length", inner);

  take_nemotron_matrices(importer);
  import_mamba2(importer, "layers.#.mixer",
                {config.count("mamba_num_heads"), config.count("mamba_head_dim"), config.count("ssm_state_size"),
                 config.count("n_groups"), config.count("conv_kernel")});
  if (has_nemotron_experts(config)) import_nemotron_experts(importer);
  importer.take("layers.#.norm", "blk.#.attn_norm");
  importer.take("norm_f", "output_norm");
  importer.take_head(false);
  importer.leave_out("mtp.", kUnusedMtpLayers);
}

Value add_squared_relu(Network& net, std::string_view suffix, Value x, size_t inner, Value residual) {
  const Value up = net.linear(str("ffn_up{}", suffix), x, inner);
  return net.add_linear(str("ffn_down{}", suffix), net.add(Elementwise{up, Activation::squared_relu}), residual);
}

/// Pruned models keep fewer experts in some layers.
Value add_nemotron_experts(Network& net, Value x, Value residual) {
  const Mixture mixture = {.gating = {Activation::squared_relu},
                           .is_gated = false,
                           .scoring = Scoring::sigmoid,
                           .normalizes = false,
                           .logits = net.linear("ffn_gate_inp", x, net.rows_of("ffn_gate_inp.weight"))};
  residual = add_squared_relu(net, "_shexp", x, net.count("expert_shared_feed_forward_length"), residual);
  if (!net.has("ffn_latent_down.weight")) return mix_experts(net, x, residual, mixture);
  const Value latent = net.linear("ffn_latent_down", x, net.rows_of("ffn_latent_down.weight"));
  return net.add_linear("ffn_latent_up", mix_experts(net, latent, {}, mixture), residual);
}

Value build_nemotron_h(Network& net) {
  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const size_t inner = net.count("feed_forward_length", 0);
    if (inner > 0) x = net.wanted_rows(x);
    const Value normed = net.rms_norm("attn_norm", x);
    if (inner > 0) {
      x = net.has("ffn_gate_inp.weight") ? add_nemotron_experts(net, normed, x)
                                         : add_squared_relu(net, "", normed, inner, x);
    } else if (net.count("attention.head_count_kv", 0) == 0) {
      x = net.add_linear("ssm_out", mamba2(net, normed), x);
    } else {
      const Heads heads = net.heads();
      x = net.add_linear("attn_output", net.attend(net.project_heads(normed, heads), heads), x);
    }
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family nemotron_h_family() {
  return {.name = "nemotron_h",
          .model_types = {"nemotron_h"},
          .import = import_nemotron_h,
          .build = build_nemotron_h,
          .take_matrices = take_nemotron_matrices,
          .claims = [](const Config& config) { return !has_nemotron_experts(config); }};
}

Family nemotron_h_moe_family() {
  Family family = nemotron_h_family();
  family.name = "nemotron_h_moe";
  family.claims = has_nemotron_experts;
  return family;
}

}  // namespace infer
