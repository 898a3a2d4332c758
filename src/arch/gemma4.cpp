// Gemma 4: larger heads in the layers without a window, keys that later layers share, an embedding for each layer, and
// perhaps experts beside the dense layer.
#include <cmath>

#include "arch/experts.h"
#include "arch/family.h"
#include "arch/gemma.h"
#include "arch/llama_like.h"
#include "formats/transforms.h"

namespace infer {
namespace {

constexpr size_t kGemma4Period = 6;
constexpr std::string_view kPattern = "attention.sliding_window_pattern";

/// The size of a head and the number of key heads, in the layers without a window.
std::pair<uint32_t, uint32_t> global_heads(const Config& config, const std::vector<bool>& has_window) {
  const std::pair local = {config.count("head_dim"), config.count("num_key_value_heads")};
  const std::optional<Config> by_layer = config.section("per_layer_config");
  if (!by_layer) {
    const auto keys =
        config.flag("attention_k_eq_v") == true ? config.optional_count("num_global_key_value_heads") : std::nullopt;
    return {config.optional_count("global_head_dim").value_or(512), keys.value_or(local.second)};
  }
  std::vector heads(has_window.size(), local);
  for (const std::string& number : by_layer->keys()) {
    const Config own = by_layer->section(number).value_or(*by_layer);
    const size_t layer = std::strtoul(number.c_str(), nullptr, 10);
    for (const std::string& key : own.keys()) {
      if ((key != "head_dim" && key != "num_key_value_heads") || layer >= heads.size())
        throw config.unsupported("per_layer_config", "head_dim, num_key_value_heads");
      (key == "head_dim" ? heads[layer].first : heads[layer].second) = own.count(key);
    }
  }
  for (size_t layer = 0; layer < heads.size(); ++layer) {
    if (heads[layer] != (has_window[layer] ? local : heads.back()))
      throw config.unsupported("per_layer_config", "one size for each kind of layer");
  }
  return heads.back();
}

void import_experts_of(Importer& importer) {
  importer.copy_count("top_k_experts", "expert_used_count");
  importer.copy_count("moe_intermediate_size", "expert_feed_forward_length");
  importer.take_tensor("layers.#.router.scale", "blk.#.ffn_gate_inp.scale");
  importer.take_tensor("layers.#.router.per_expert_scale", "blk.#.ffn_down_exps.scale");
  importer.take("layers.#.pre_feedforward_layernorm_2", "blk.#.pre_ffw_norm_2");
  importer.take("layers.#.post_feedforward_layernorm_1", "blk.#.post_ffw_norm_1");
  importer.take("layers.#.post_feedforward_layernorm_2", "blk.#.post_ffw_norm_2");
  import_experts(importer, importer.config().count("num_experts"), {"experts"});
}

void take_gemma4_matrices(Importer& importer) {
  importer.take("per_layer_model_projection", "per_layer_model_proj");
  importer.take("layers.#.per_layer_input_gate", "blk.#.inp_gate");
  importer.take("layers.#.per_layer_projection", "blk.#.proj");
  importer.take("layers.#.router.proj", "blk.#.ffn_gate_inp");
}

void import_gemma4(Importer& importer) {
  if (importer.config().text("model_type") == "gemma4_unified_text")
    importer.assume(R"({"sliding_window": 1024, "hidden_size_per_layer_input": 0, "max_position_embeddings": 262144})");
  importer.assume(R"({"sliding_window": 512, "hidden_size_per_layer_input": 256, "rope_parameters":
                      {"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
  const Config& config = importer.config();
  if (config.text("use_bidirectional_attention") == "all")
    throw config.unsupported("use_bidirectional_attention", "null, vision");
  const uint32_t local_size = import_gemma_like(importer);
  importer.copy_count("sliding_window", "attention.sliding_window");
  std::vector<bool> has_window = layers_of_type(importer, "sliding_attention", kGemma4Period);
  has_window.back() = false;
  importer.set(kPattern, has_window);

  const auto [global_size, global_keys] = global_heads(config, has_window);
  import_rope(importer, global_size, {.has_local_base = true});
  for (const char* key : {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    importer.set(key, global_size);
    importer.set(str("{}_swa", key), local_size);
  }
  const uint32_t shared = config.count_or_zero("num_kv_shared_layers");
  std::vector<uint32_t> key_heads;
  std::vector<uint32_t> inner;
  for (size_t layer = 0; layer < has_window.size(); ++layer) {
    const bool is_wide = config.flag("use_double_wide_mlp") == true && layer + shared >= has_window.size();
    key_heads.push_back(has_window[layer] ? config.count("num_key_value_heads") : global_keys);
    inner.push_back(config.count("intermediate_size") * (is_wide ? 2 : 1));
  }
  importer.set("attention.head_count_kv", key_heads);
  importer.set("feed_forward_length", inner);
  importer.set("attention.shared_kv_layers", shared);
  importer.set("embedding_length_per_layer_input", config.count_or_zero("hidden_size_per_layer_input"));

  importer.take("embed_tokens_per_layer", "per_layer_token_embd");
  take_gemma4_matrices(importer);
  importer.take("per_layer_projection_norm", "per_layer_proj_norm");
  importer.take("layers.#.post_per_layer_input_norm", "blk.#.post_norm");
  importer.take_tensor("layers.#.layer_scalar", "blk.#.layer_output_scale.weight");
  if (config.flag("enable_moe_block") == true) import_experts_of(importer);
}

class Gemma4 {
 public:
  explicit Gemma4(Network& net)
      : net_(net), width_(net.count("embedding_length")), own_width_(net.count("embedding_length_per_layer_input", 0)) {
    kinds_[0].head_size = net.count("attention.key_length");
    kinds_[0].rope = read_rope(net, kinds_[0].head_size, Pairing::halves);
    kinds_[1].head_size = net.count("attention.key_length_swa");
    kinds_[1].rope = read_local_rope(net, kinds_[1].head_size);
    kinds_[1].window = net.count("attention.sliding_window");
    if (own_width_ == 0) return;
    table_ = net.tensor("per_layer_token_embd.weight", {net.vocabulary_size(), net.layers() * own_width_});
    projections_ =
        split_rows(net.matrix("per_layer_model_proj", table_.columns(), width_), std::vector(net.layers(), own_width_));
    gain_ = net.floats("per_layer_proj_norm.weight", {own_width_});
  }

  Value add_layer(Value x) {
    x = net_.sum(
        net_.rms_norm("post_attention_norm", net_.linear("attn_output", attend(net_.rms_norm("attn_norm", x)), width_)),
        x);
    x = net_.sum(net_.rms_norm("post_ffw_norm", feed_forward(x)), x);
    if (own_width_ != 0) x = net_.sum(net_.rms_norm("post_norm", net_.linear("proj", gated_embedding(x), width_)), x);
    const std::vector<float> scale = net_.optional_floats("layer_output_scale.weight", {1});
    return scale.empty() ? x : net_.add(Elementwise{.input = x, .scale = scale[0]});
  }

 private:
  /// The layers without a window, or those with one.
  struct Kind {
    size_t head_size;
    std::shared_ptr<const RopeParameters> rope;
    size_t window = 0;
    std::optional<QueryKeyValue> latest;  ///< of the last layer that has keys of its own
  };

  Value attend(Value x) {
    Kind& kind = kinds_[net_.is_set_for_layer(kPattern, kGemma4Period) ? 1 : 0];
    const Heads heads = {net_.count("attention.head_count"), net_.count("attention.head_count_kv"), kind.head_size};
    if (net_.layer() + net_.count("attention.shared_kv_layers", 0) < net_.layers()) {
      QueryKeyValue projected = project(x, heads);
      projected.values = net_.rms_norm(projected.values, std::vector<float>(heads.size, 1));
      kind.latest = net_.rotate(net_.norm_heads(projected, heads), heads, kind.rope);
    } else {
      if (!kind.latest) throw Error("layer {} shares its keys, but no earlier layer of its kind has any", net_.layer());
      for (const char* unused : {"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"}) net_.ignore(unused);
      const Value queries =
          net_.rms_norm("attn_q_norm", net_.linear("attn_q", x, heads.queries * heads.size), heads.size);
      kind.latest->queries = net_.add(Rope{queries, heads.size, kind.rope});
    }
    return net_.attend(*kind.latest, heads, {.window = kind.window, .scale = 1});
  }

  /// The keys may serve as the values too.
  QueryKeyValue project(Value x, const Heads& heads) {
    if (net_.has("attn_v.weight") || net_.has("attn_qkv.weight")) return net_.project_heads(x, heads);
    const std::vector<Value> both = net_.project(x, {net_.matrix("attn_q", heads.queries * heads.size, width_),
                                                     net_.matrix("attn_k", heads.keys * heads.size, width_)});
    return {both[0], both[1], both[1]};
  }

  Value feed_forward(Value x) {
    const Value dense = net_.linear("ffn_down", net_.gated(net_.rms_norm("ffn_norm", x), Activation::gelu), width_);
    if (!net_.has("ffn_gate_inp.weight")) return dense;
    const Linear router = {.weight = net_.tensor("ffn_gate_inp.weight", {net_.count("expert_count"), width_}),
                           .low_rank = net_.low_rank("ffn_gate_inp.weight")};
    const Value routed = net_.rms_norm(x, net_.floats("ffn_gate_inp.scale", {width_}));
    const Value logits = net_.project(routed, {scaled(router, 1 / std::sqrt(width_))}).front();
    const Value mixed =
        mix_experts(net_, net_.rms_norm("pre_ffw_norm_2", x), {}, {.activation = Activation::gelu, .logits = logits});
    const Value normed = net_.rms_norm("post_ffw_norm_1", dense);
    return net_.sum(normed, net_.rms_norm("post_ffw_norm_2", mixed));
  }

  /// Each layer looks up the tokens anew, so that only one value passes from layer to layer.
  Value gated_embedding(Value x) {
    const Value projected = net_.project(net_.embed_tokens(), {projections_[net_.layer()]}).front();
    const Value own = net_.add(Embed{.table = slice_columns(table_, net_.layer() * own_width_, own_width_),
                                     .residual = net_.rms_norm(projected, gain_),
                                     .scale = std::sqrt(static_cast<float>(own_width_))});
    return net_.add(Elementwise{net_.linear("inp_gate", x, own_width_), Activation::gelu, std::sqrt(0.5F), own});
  }

  Network& net_;
  size_t width_;
  size_t own_width_;  ///< of a layer's embedding
  Kind kinds_[2];
  Tensor table_;
  std::vector<Linear> projections_;
  std::vector<float> gain_;
};

Value build_gemma4(Network& net) {
  Gemma4 model(net);
  Value x = net.embed_tokens(std::sqrt(net.count("embedding_length")));
  net.for_each_layer([&] { x = model.add_layer(x); });
  return net.logits(net.rms_norm("output_norm", x), 1, net.number("final_logit_softcapping", 0));
}

}  // namespace

Family gemma4_family() {
  return {.name = "gemma4",
          .model_types = {"gemma4_text", "gemma4_unified_text"},
          .import = import_gemma4,
          .build = build_gemma4,
          .take_matrices = take_gemma4_matrices,
          .multimodal_types = {"gemma4", "gemma4_unified"}};
}

}  // namespace infer
