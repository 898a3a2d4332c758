// Ollama's Qwen3.5 and 3.6: its list of KV heads, and an MTP head under Hugging Face's names.
#include <algorithm>
#include <map>
#include <set>

#include "arch/family.h"
#include "arch/limits.h"
#include "arch/llama_like.h"
#include "arch/spellings/editor.h"
#include "formats/tensor_names.h"

namespace infer::spellings {
namespace {

constexpr std::string_view kRecurrentLayers = "attention.recurrent_layers";

/// A layer without KV heads is a delta-rule layer.
void respell_kv_heads(Editor& file) {
  constexpr std::string_view kName = "attention.head_count_kv";
  if (!file.metadata().is_array(file.key(kName))) return;
  const std::vector<int64_t> heads = file.metadata().integers(file.key(kName));
  if (std::ranges::count(heads, 0) == 0) return;
  std::vector<bool> is_recurrent;
  is_recurrent.reserve(heads.size());
  for (const int64_t count : heads) is_recurrent.push_back(count == 0);
  file.assume(kRecurrentLayers, is_recurrent);
  file.set(kName, static_cast<uint32_t>(std::ranges::max(heads)));
}

/// What a tensor of the first MTP layer is called within a layer. Empty for any other.
std::string name_in_mtp_layer(const std::string& name) {
  constexpr std::string_view kLayer = "mtp.layers.0.";
  static const std::map<std::string_view, std::string_view> around = {
      {"mtp.fc.weight", "eh_proj"},
      {"mtp.pre_fc_norm_embedding.weight", "enorm"},
      {"mtp.pre_fc_norm_hidden.weight", "hnorm"},
      {"mtp.norm.weight", "shared_head_norm"},
      {"mtp.shared_head.norm.weight", "shared_head_norm"},
      {"mtp.shared_head.head.weight", "shared_head_head"},
      {"mtp.embed_tokens.weight", "embed_tokens"}};
  if (name.starts_with(kLayer)) return name.substr(kLayer.size());
  return around.contains(name) ? str("nextn.{}.weight", around.at(name)) : "";
}

/// It needs its own four tensors, and all that the model's attention layers have.
bool has_whole_mtp_layer(const std::vector<Tensor>& tensors) {
  const auto queries = std::ranges::find_if(
      tensors, [](const Tensor& each) { return layer_in(each.name) && each.name.ends_with(".attn_q.weight"); });
  if (queries == tensors.end()) return false;
  const std::string layer = str("blk.{}.", *layer_in(queries->name));
  std::set<std::string> missing;
  for (const char* own : {"eh_proj", "enorm", "hnorm", "shared_head_norm"}) missing.insert(str("nextn.{}.weight", own));
  for (const Tensor& each : tensors) {
    if (each.name.starts_with(layer)) missing.insert(each.name.substr(layer.size()));
  }
  for (const Tensor& each : tensors) missing.erase(name_in_mtp_layer(each.name));
  return missing.empty();
}

/// It becomes one more layer, whose norms get the one that their gains have over their weights.
void respell_mtp_head(Editor& file) {
  const double layers = file.number("block_count") - file.number("nextn_predict_layers");
  if (!(layers >= 1 && layers < kMostLayers)) return;
  const auto layer = static_cast<uint32_t>(layers);
  if (file.tensor(str("blk.{}.nextn.eh_proj.weight", layer)) != nullptr) return;
  for (const char* part : {"gate", "up", "down"})
    file.stack_experts(".mlp.experts.", str(".{}_proj.weight", part), str(".ffn_{}_exps.weight", part));
  if (!has_whole_mtp_layer(file.tensors())) return;

  for (Tensor& each : file.tensors()) {
    const std::string name = name_in_mtp_layer(each.name);
    if (name.empty()) continue;
    if (name.ends_with("norm.weight")) each = plus_one(each);
    each.name = str("blk.{}.{}", layer, name);
  }
  file.set("block_count", layer + 1);
  file.set("nextn_predict_layers", uint32_t{1});
  if (!file.has(kRecurrentLayers)) return;
  std::vector<bool> is_recurrent = file.metadata().flags(file.key(kRecurrentLayers));
  if (is_recurrent.size() >= layer) is_recurrent.resize(layer + 1);
  file.set(kRecurrentLayers, is_recurrent);
}

}  // namespace

void respell_qwen35(Editor& file) {
  if (file.family() != "qwen3next" && file.metadata().flag(file.key("ssm.v_head_reordered")) == false &&
      file.number("ssm.group_count") != file.number("ssm.time_step_rank")) {
    throw Error("the model's {} is false, which is not supported; get a newer file", file.key("ssm.v_head_reordered"));
  }
  file.erase("ssm.v_head_reordered");
  respell_kv_heads(file);
  respell_mtp_head(file);
  file.leave_out("mtp.", kUnusedMtpLayers);
}

}  // namespace infer::spellings
