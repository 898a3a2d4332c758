#include "arch/llama_like.h"

#include "formats/transforms.h"

namespace infer {
namespace {

uint32_t key_heads_of(const Config& config) {
  return config.optional_count("num_key_value_heads").value_or(config.count("num_attention_heads"));
}

std::vector<bool> all_but_each(size_t period, size_t layers) {
  std::vector<bool> pattern(layers);
  for (size_t layer = 0; layer < layers; ++layer) pattern[layer] = (layer + 1) % period != 0;
  return pattern;
}

}  // namespace

uint32_t import_sizes(Importer& importer) {
  const Config& config = importer.config();
  const uint32_t head_size =
      config.optional_count("head_dim").value_or(config.count("hidden_size") / config.count("num_attention_heads"));
  importer.set_layers(config.count("num_hidden_layers"));
  importer.copy_count("max_position_embeddings", "context_length");
  importer.copy_count("hidden_size", "embedding_length");
  if (config.one_or_more("intermediate_size").size() > 1) {
    importer.set("feed_forward_length", config.counts("intermediate_size"));
  } else if (config.number("intermediate_size")) {
    importer.copy_count("intermediate_size", "feed_forward_length");
  }
  importer.copy_count("num_attention_heads", "attention.head_count");
  importer.set("attention.head_count_kv", key_heads_of(config));
  importer.set("attention.key_length", head_size);
  importer.set("attention.value_length", head_size);
  importer.set("attention.layer_norm_rms_epsilon", static_cast<float>(config.number("rms_norm_eps").value_or(1e-6)));
  return head_size;
}

void take_interleaved_heads(Importer& importer) {
  const auto take = [&](std::string_view module, std::string_view name, size_t heads) {
    const auto interleaved = [heads](const Tensor& tensor) { return interleave_halves(tensor, heads); };
    importer.take(module, name, interleaved, interleaved);
  };
  const size_t heads = importer.count("attention.head_count");
  take("layers.#.self_attn.q_proj", "blk.#.attn_q", heads);
  take("layers.#.self_attn.k_proj", "blk.#.attn_k", importer.count("attention.head_count_kv", heads));
}

void take_usual_names(Importer& importer) {
  importer.take("embed_tokens", "token_embd");
  importer.take("layers.#.input_layernorm", "blk.#.attn_norm");
  importer.take("layers.#.self_attn.q_proj", "blk.#.attn_q");
  importer.take("layers.#.self_attn.k_proj", "blk.#.attn_k");
  importer.take("layers.#.self_attn.v_proj", "blk.#.attn_v");
  importer.take("layers.#.self_attn.o_proj", "blk.#.attn_output");
  importer.take("layers.#.self_attn.q_norm", "blk.#.attn_q_norm");
  importer.take("layers.#.self_attn.k_norm", "blk.#.attn_k_norm");
  importer.ignore("layers.#.self_attn.rotary_emb.inv_freq");
  importer.take("layers.#.post_attention_layernorm", "blk.#.ffn_norm");
  importer.take("layers.#.mlp.gate_proj", "blk.#.ffn_gate");
  importer.take("layers.#.mlp.up_proj", "blk.#.ffn_up");
  importer.take("layers.#.mlp.down_proj", "blk.#.ffn_down");
  for (const char* router : {"layers.#.mlp.gate", "layers.#.mlp.router", "layers.#.block_sparse_moe.gate"})
    importer.take(router, "blk.#.ffn_gate_inp");
  for (const char* part : {"gate", "up", "down"}) {
    for (const char* module : {"shared_expert", "shared_experts"})
      importer.take(str("layers.#.mlp.{}.{}_proj", module, part), str("blk.#.ffn_{}_shexp", part));
  }
  importer.take("norm", "output_norm");
}

void import_usual_names(Importer& importer) {
  take_usual_names(importer);
  importer.take_head(false);
}

void import_llama_like(Importer& importer, void (*take_matrices)(Importer&), const RotaryOptions& rotary) {
  const Config& config = importer.config();
  require_silu(config);
  if (config.flag("use_sliding_window") == true &&
      config.number("max_window_layers").value_or(0) < config.count("num_hidden_layers")) {
    throw config.unsupported("use_sliding_window", "false");
  }
  for (const std::string& kind : config.texts("layer_types")) {
    if (kind != "full_attention") throw config.unsupported("layer_types", "full_attention");
  }
  import_rope(importer, import_sizes(importer), rotary);
  if (config.flag("attention_bias") == true) importer.require("layers.#.self_attn.q_proj.bias");
  if (config.flag("mlp_bias") == true) importer.require("layers.#.mlp.up_proj.bias");
  if (take_matrices != nullptr) take_matrices(importer);
  import_usual_names(importer);
}

void require_silu(const Config& config) {
  if (const auto name = config.text("hidden_act").value_or("silu"); name != "silu" && name != "swish")
    throw config.unsupported("hidden_act", "silu");
}

std::vector<std::string> layer_types(const Importer& importer, const std::vector<std::string_view>& known) {
  std::vector<std::string> types = importer.config().texts("layer_types");
  for (const std::string& type : types) {
    if (std::ranges::count(known, type) == 0 || types.size() != importer.layers())
      throw importer.config().unsupported("layer_types", str("{} for each layer", join(known, " or ")));
  }
  return types;
}

std::vector<bool> layers_of_type(const Importer& importer, std::string_view usual, size_t period,
                                 std::string_view other) {
  std::vector<std::string_view> known = {usual, "full_attention"};
  if (!other.empty()) known.push_back(other);
  std::vector<bool> pattern;
  for (const std::string& type : layer_types(importer, known)) pattern.push_back(type == usual);
  return pattern.empty() ? all_but_each(period, importer.layers()) : pattern;
}

std::vector<int32_t> where(const std::vector<bool>& pattern, uint32_t if_set, uint32_t otherwise) {
  std::vector<int32_t> numbers(pattern.size());
  for (size_t i = 0; i < pattern.size(); ++i) numbers[i] = static_cast<int32_t>(pattern[i] ? if_set : otherwise);
  return numbers;
}

void import_window(Importer& importer) {
  const auto window = importer.config().optional_count("sliding_window");
  if (window && *window < importer.config().count("max_position_embeddings"))
    importer.set("attention.sliding_window", *window);
}

void import_window_pattern(Importer& importer, size_t period) {
  const size_t given = importer.config().optional_count("sliding_window_pattern").value_or(period);
  const std::vector<bool> pattern = layers_of_type(importer, "sliding_attention", given);
  importer.copy_count("sliding_window", "attention.sliding_window");
  if (pattern != all_but_each(period, importer.layers())) importer.set("attention.sliding_window_pattern", pattern);
}

Tensor plus_one(const Tensor& tensor) {
  return with_each_weight(tensor, [](float weight) { return weight + 1; });
}

}  // namespace infer
