#include "arch/spellings/respell.h"

#include <algorithm>
#include <cmath>

#include "arch/family.h"
#include "arch/limits.h"
#include "arch/spellings/editor.h"
#include "formats/tensor_names.h"
#include "formats/transforms.h"

namespace infer::spellings {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr Renaming kKeyNames[] = {
    {"rope.global.freq_base", "rope.freq_base"},
    {"rope.local.freq_base", "rope.freq_base_swa"},
    {"rope.type", "rope.scaling.type"},
    {"rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"},
    {"rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"},
    {"rope.scaling.extrapolation_factor", "rope.scaling.yarn_ext_factor"},
    {"rope.scaling_beta", "attention.temperature_scale"},
    {"rope.mrope_section", "rope.dimension_sections"},
    {"mrope_sections", "rope.dimension_sections"},
    {"attention.head_dim", "attention.key_length"},
    {"norm_top_k_prob", "expert_weights_norm"},
};

constexpr Renaming kTensorEndings[] = {
    {".attn_out.weight", ".attn_output.weight"},
    {".attn_out.bias", ".attn_output.bias"},
    {".attn_sinks", ".attn_sinks.weight"},
    {".exp_probs_b", ".exp_probs_b.bias"},
    {".ssm_dt", ".ssm_dt.bias"},
    {".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale"},
    {".layer_scalar", ".layer_output_scale.weight"},
    {".attn_post_norm.weight", ".post_attention_norm.weight"},
    {".ffn_pre_norm.weight", ".ffn_norm.weight"},
    {".ffn_pre_norm_2.weight", ".pre_ffw_norm_2.weight"},
    {".ffn_post_norm.weight", ".post_ffw_norm.weight"},
    {".ffn_post_norm_1.weight", ".post_ffw_norm_1.weight"},
    {".ffn_post_norm_2.weight", ".post_ffw_norm_2.weight"},
};

/// Ollama keeps in the model's file what llama.cpp keeps in a projector file. The first match counts.
constexpr Renaming kTowers[] = {
    {"a.", kAudioTower},  {"mm.a.", kAudioTower}, {"model.audio_tower.", kAudioTower},
    {"v.", kVisionTower}, {"mm.", kVisionTower},  {"model.vision_tower.", kVisionTower},
};

/// Ollama writes every setting of its RoPE scaling, with zeros and empty strings for those that the model lacks.
void erase_unset_scaling(Editor& file) {
  const std::optional<std::string> type = file.metadata().text(file.key("rope.scaling.type"));
  if (type == "" || type == "default") file.erase("rope.scaling.type");
  for (const char* name : {"factor", "original_context_length", "yarn_beta_fast", "yarn_beta_slow"}) {
    if (file.number(str("rope.scaling.{}", name)) == 0) file.erase(str("rope.scaling.{}", name));
  }
}

/// DeepSeek-R1-0528-Qwen3's config.json has an `attn_factor` that is the inverse of YaRN's magnitude. Neither
/// transformers nor llama.cpp follows it, but the converter stores it under the key of the magnitude itself.
void erase_inverse_magnitude(Editor& file) {
  const double magnitude = 1 + 0.1 * std::log(std::max(file.number("rope.scaling.factor"), 1.0));
  if (magnitude > 1 && std::abs(file.number("rope.scaling.yarn_attn_factor") * magnitude - 1) < 1e-5)
    file.erase("rope.scaling.yarn_attn_factor");
}

void respell_shared(Editor& file) {
  for (const auto& [start, part] : kTowers) file.leave_out(start, part);
  file.erase_all({"vision.", "audio.", "mm.", "image_token_", "vision_start_", "vision_end_", "spatial_merge_size"});
  for (const auto& [ending, new_ending] : kTensorEndings) file.rename_tensors(ending, new_ending);

  if (file.metadata().flag(file.key("norm_top_k_prob")) == true) file.erase("norm_top_k_prob");
  for (const auto& [name, new_name] : kKeyNames) file.rename(name, new_name);
  erase_unset_scaling(file);
  erase_inverse_magnitude(file);
  file.erase("rope.mrope_interleaved");  // in every family that can see here, they are
  const std::vector<int64_t> sections = file.metadata().integers(file.key("rope.dimension_sections"));
  if (sections.size() == 3) {
    std::vector<int32_t> four(sections.begin(), sections.end());
    four.push_back(0);
    file.set("rope.dimension_sections", four);
  }
}

void respell_llama(Editor& file) {
  // Ollama divides the width by the heads, even where it has the size of a head.
  if (const auto size = file.metadata().integer(file.key("attention.head_dim")))
    file.set("rope.dimension_count", static_cast<uint32_t>(*size));
  // The first Mixtral files have a tensor for each expert.
  for (const char* part : {"gate", "up", "down"})
    file.stack_experts(str(".ffn_{}.", part), ".weight", str(".ffn_{}_exps.weight", part));
}

/// The converter that wrote `use_parallel_residual` for Qwen1.5 left out the RoPE base.
void respell_qwen2(Editor& file) {
  constexpr double kWidthOf4B = 2560;
  if (file.has("use_parallel_residual"))
    file.assume("rope.freq_base", file.number("embedding_length") == kWidthOf4B ? 5e6F : 1e6F);
}

/// Ollama leaves out M-RoPE's sections, which are the same in every size.
void respell_qwen3vl(Editor& file) { file.assume("rope.dimension_sections", std::vector<int32_t>{24, 20, 20, 0}); }

void assume_gemmas_base(Editor& file) {
  if (!file.has("rope.global.freq_base")) file.assume("rope.freq_base", 1e6F);
}

/// Ollama has it as a Gemma 3 with dense layers.
void respell_embedding_gemma(Editor& file) {
  assume_gemmas_base(file);
  file.rename_family("gemma-embedding");
  file.set("attention.causal", false);
  for (Tensor& tensor : file.tensors()) {
    if (tensor.name == "norm.weight") tensor.name = "output_norm.weight";
    if (tensor.name != "dense.0.weight" && tensor.name != "dense.1.weight") continue;
    const std::string layer = tensor.name == "dense.0.weight" ? "dense_2" : "dense_3";
    tensor.name = layer + ".weight";
    file.set(layer + "_feat_in", static_cast<uint32_t>(tensor.columns()));
    file.set(layer + "_feat_out", static_cast<uint32_t>(tensor.rows()));
  }
}

void respell_gemma3(Editor& file) {
  if (file.tensor("dense.0.weight") != nullptr) return respell_embedding_gemma(file);
  const bool is_ollamas =
      !file.has("attention.layer_norm_rms_epsilon") || file.has("mm.tokens_per_image") ||
      file.has("vision.block_count") || file.has("rope.global.freq_base") || file.has("rope.local.freq_base") ||
      file.metadata().contains("tokenizer.ggml.add_padding_token") ||
      file.metadata().contains("tokenizer.ggml.add_unknown_token") ||
      std::ranges::any_of(file.tensors(), [](const Tensor& each) { return each.name.starts_with("v."); });
  // No Gemma 3 caps its logits, but the converter of that key's time filled in Gemma 2's cap.
  if (file.has("rope.global.freq_base") && file.number("final_logit_softcapping") == 30)
    file.erase("final_logit_softcapping");
  assume_gemmas_base(file);
  file.assume("attention.layer_norm_rms_epsilon", 1e-6F);

  // The 4B, 12B and 27B models are scaled. Their first files state a context of 8,192, so the layers tell too.
  const double layers = file.number("block_count");
  if (is_ollamas && (file.number("context_length") >= 131072 || layers == 34 || layers == 48 || layers == 62)) {
    file.assume("rope.scaling.type", std::string("linear"));
    file.assume("rope.scaling.factor", 8.0F);
  }
}

/// Ollama's first files alternate the rows of the experts' gate and up matrices in one tensor.
void split_alternating_experts(Editor& file) {
  constexpr std::string_view kBoth = "gate_up";
  std::vector<Tensor> tensors;
  for (const Tensor& both : file.tensors()) {
    const size_t place = both.name.find(kBoth);
    if (place == std::string::npos) {
      tensors.push_back(both);
      continue;
    }
    const bool is_bias = both.name.ends_with(".bias");
    for (const size_t first : {0, 1}) {
      const auto rows_of = [&](const Tensor& matrix) { return picked_rows(matrix, every_other(first, matrix.rows())); };
      tensors.push_back(is_bias ? picked_columns(both, every_other(first, both.columns()))
                                : for_each_matrix(both, rows_of));
      tensors.back().name = std::string(both.name).replace(place, kBoth.size(), first == 0 ? "gate" : "up");
    }
  }
  file.tensors() = std::move(tensors);
}

void respell_gpt_oss(Editor& file) {
  const bool is_ollamas = file.family() == "gptoss";
  if (is_ollamas) split_alternating_experts(file);
  file.rename_family("gpt-oss");
  file.rename_tensors(".ffn_norm.weight", ".post_attention_norm.weight");
  if (const Tensor* down = file.tensor("blk.0.ffn_down_exps.weight"))
    file.assume("expert_feed_forward_length", static_cast<uint32_t>(down->columns()));
  if (!is_ollamas && !file.has("rope.scaling.factor")) return;
  file.assume("rope.scaling.type", std::string("yarn"));
  if (file.number("rope.scaling.original_context_length") == 0)
    file.set("rope.scaling.original_context_length", uint32_t{4096});
}

void respell_mistral3(Editor& file) {
  // Ministral 3's first files have nothing of YaRN but its original context.
  const double original = file.number("rope.scaling.original_context_length");
  if (file.has("rope.scaling_beta") && !file.has("rope.scaling.type") && original > 0) {
    file.set("rope.scaling.type", std::string("yarn"));
    file.assume("rope.scaling.factor", static_cast<float>(file.number("context_length") / original));
    file.assume("rope.scaling.mscale_all_dim", 1.0F);
  }
  // llama.cpp takes `mscale` for 1, so what another value does to YaRN's magnitude goes into a factor.
  const double own = file.number("rope.scaling.mscale");
  const double factor = file.number("rope.scaling.factor");
  if (own != 0 && own != 1 && file.number("rope.scaling.mscale_all_dim") != 0 && factor > 1) {
    const double growth = 0.1 * std::log(factor);
    file.assume("rope.scaling.attn_factor", static_cast<float>((1 + own * growth) / (1 + growth)));
  }
  file.erase("rope.scaling.mscale");
  file.rename("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier");
}

void respell_lfm2(Editor& file) {
  for (Tensor& each : file.tensors()) {
    if (each.name == "output_norm.weight") each.name = "token_embd_norm.weight";
  }
  // Some files state the width from before LFM2's rule for shrinking it.
  if (const Tensor* gate = file.tensor("blk.0.ffn_gate.weight"))
    file.set("feed_forward_length", static_cast<uint32_t>(gate->rows()));
}

/// GLM-4.7-Flash. Ollama's sizes of a head and of the compressed latent are each under the other's keys.
void respell_glm4moelite(Editor& file) {
  file.rename_family("deepseek2");
  if (lacks_pre_tokenizer(file.metadata())) file.metadata().set("tokenizer.ggml.pre", std::string("glm4"));
  file.assume("expert_gating_func", uint32_t{2});
  file.assume("expert_weights_norm", true);
  file.assume("expert_group_count", uint32_t{1});
  file.assume("expert_group_used_count", uint32_t{1});
  const Tensor* keys = file.tensor("blk.0.attn_k_b.weight");
  const Tensor* values = file.tensor("blk.0.attn_v_b.weight");
  if (keys == nullptr || values == nullptr || values->shape.size() != 3) return;
  const auto rotary = static_cast<size_t>(file.metadata().integer(file.key("rope.dimension_count")).value_or(0));
  file.set("attention.head_count_kv", uint32_t{1});
  file.set("attention.key_length", static_cast<uint32_t>(values->columns() + rotary));
  file.set("attention.value_length", static_cast<uint32_t>(values->columns()));
  file.set("attention.key_length_mla", static_cast<uint32_t>(keys->columns() + rotary));
  file.set("attention.value_length_mla", static_cast<uint32_t>(values->shape[1]));
}

/// Converters have left out how the experts are chosen. The sizes tell which model it is.
void respell_deepseek2(Editor& file) {
  const auto is = [&](double width, double experts) {
    return file.number("embedding_length") == width && file.number("expert_count") == experts;
  };
  const bool is_v2 = is(5120, 160);
  if ((is_v2 || is(7168, 256)) && !file.has("expert_group_count")) {
    file.set("expert_group_count", uint32_t{8});
    file.set("expert_group_used_count", is_v2 ? 3U : 4U);
  }
  constexpr size_t kGlmTokens = 154880;
  const Tensor* embedding = file.tensor(kEmbeddingName);
  if (embedding != nullptr && embedding->rows() == kGlmTokens) file.assume("expert_gating_func", uint32_t{2});
}

/// Some files count an MTP layer that they do not hold, and that block_count leaves out.
void respell_deepseek4(Editor& file) {
  const auto is_of_mtp = [](const Tensor& each) { return each.name.ends_with(".nextn.eh_proj.weight"); };
  if (std::ranges::none_of(file.tensors(), is_of_mtp)) file.erase("nextn_predict_layers");
}

/// GLM-5.2's first files do not say which layers have an indexer: the first three, and then every fourth. Before it,
/// when contexts were shorter, all had.
void respell_glm5(Editor& file) {
  constexpr double kContextSince52 = 1 << 20;
  std::vector<bool> has_indexer(static_cast<size_t>(std::clamp<double>(file.number("block_count"), 0, kMostLayers)));
  for (size_t layer = 0; layer < has_indexer.size(); ++layer)
    has_indexer[layer] = file.number("context_length") < kContextSince52 || layer < 2 || layer % 4 == 2;
  file.assume("attention.indexer.types", has_indexer);
}

void respell_gemma3n(Editor& file) {
  file.rename("head_dim", "attention.key_length");
  file.rename("rope.freq_base_local", "rope.freq_base_swa");
  file.rename("num_kv_shared_layers", "attention.shared_kv_layers");
  assume_gemmas_base(file);
}

/// Its converter writes keys of RoPE, which the model does not have.
void respell_nemotron_h(Editor& file) {
  file.erase_all({"rope."});
  file.rename_tensors(".ffn_latent_in.weight", ".ffn_latent_down.weight");
  file.rename_tensors(".ffn_latent_out.weight", ".ffn_latent_up.weight");
  file.leave_out("mtp.", kUnusedMtpLayers);
  if (const auto epsilon = file.metadata().number(file.key("attention.layer_norm_epsilon")))
    file.assume("attention.layer_norm_rms_epsilon", static_cast<float>(*epsilon));
}

/// By the name that the file gives its family.
constexpr std::pair<std::string_view, void (*)(Editor&)> kOwnSpellings[] = {
    {"deepseek2", respell_deepseek2},
    {"gemma3", respell_gemma3},
    {"gemma4", assume_gemmas_base},
    {"glm4moelite", respell_glm4moelite},
    {"gpt-oss", respell_gpt_oss},
    {"gptoss", respell_gpt_oss},
    {"lfm2", respell_lfm2},
    {"llama", respell_llama},
    {"mistral3", respell_mistral3},
    {"qwen2", respell_qwen2},
    {"qwen3vl", respell_qwen3vl},
    {"qwen3vlmoe", respell_qwen3vl},
    {"qwen35", respell_qwen35},
    {"qwen35moe", respell_qwen35},
    {"qwen3next", respell_qwen35},
    {"deepseek4", respell_deepseek4},
    {"gemma3n", respell_gemma3n},
    {"glm-dsa", respell_glm5},
    {"inkling2", respell_inkling2},
    {"lfm2moe", respell_lfm2},
    {"nemotron_h", respell_nemotron_h},
    {"nemotron_h_moe", respell_nemotron_h},
};

}  // namespace
}  // namespace infer::spellings

namespace infer {

Checkpoint respelled(Checkpoint file) {
  spellings::Editor editor(file);
  file.set_tower([&] { return spellings::tower_within(editor); });
  for (const auto& [family, respell] : spellings::kOwnSpellings) {
    if (family != editor.family()) continue;
    respell(editor);
    break;
  }
  if (std::ranges::count(families(), editor.family(), &Family::name) > 0) spellings::respell_shared(editor);
  spellings::respell_vocabulary(editor);
  refuse_repeated_tensors(file, file.files.empty() ? "the model" : file.files[0]);
  return file;
}

}  // namespace infer
