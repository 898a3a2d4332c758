// The vision tower that Ollama keeps within a model's file, as an mmproj file would have it.
#include <algorithm>
#include <cmath>

#include "arch/spellings/editor.h"
#include "arch/towers/kinds.h"
#include "base/strings.h"
#include "formats/transforms.h"

namespace infer::spellings {
namespace {

constexpr std::pair<std::string_view, std::string_view> kProjectorTypes[] = {{"gemma3", "gemma3"},
                                                                             {"gemma4", "gemma4v"},
                                                                             {"mistral3", "pixtral"},
                                                                             {"qwen3vl", "qwen3vl_merger"},
                                                                             {"qwen3vlmoe", "qwen3vl_merger"},
                                                                             {"qwen35", "qwen3vl_merger"},
                                                                             {"qwen35moe", "qwen3vl_merger"}};

/// Parts of names, each between dots. The first that a name has is replaced.
constexpr std::pair<std::string_view, std::string_view> kTowerNames[] = {{"v.patch_embedding.", "v.patch_embd."},
                                                                         {"v.patch_embed.", "v.patch_embd."},
                                                                         {"v.patch_conv.", "v.patch_embd."},
                                                                         {"v.position_embedding.", "v.position_embd."},
                                                                         {"v.pos_embed.", "v.position_embd."},
                                                                         {"v.encoder_norm.", "v.pre_ln."},
                                                                         {"v.post_layernorm.", "v.post_ln."},
                                                                         {"v.merger.norm.", "v.post_ln."},
                                                                         {"v.merger.linear_fc1.", "mm.0."},
                                                                         {"v.merger.linear_fc2.", "mm.2."},
                                                                         {".layer_norm1.", ".ln1."},
                                                                         {".norm1.", ".ln1."},
                                                                         {".attn_norm.", ".ln1."},
                                                                         {".layer_norm2.", ".ln2."},
                                                                         {".norm2.", ".ln2."},
                                                                         {".ffn_norm.", ".ln2."},
                                                                         {".attn_output.", ".attn_out."},
                                                                         {".mlp.fc1.", ".ffn_up."},
                                                                         {".mlp.linear_fc1.", ".ffn_up."},
                                                                         {".mlp.fc2.", ".ffn_down."},
                                                                         {".mlp.linear_fc2.", ".ffn_down."},
                                                                         {"mm.mm_", "mm."},
                                                                         {"mm.linear_", "mm."},
                                                                         {"mm.norm.", "mm.input_norm."},
                                                                         {".merging_layer.", "."},
                                                                         {".linear_fc", ".fc"}};

std::string tower_name(std::string name, const std::vector<int64_t>& tapped_layers) {
  for (size_t i = 0; i < tapped_layers.size(); ++i) {
    const std::string merger = str("v.deepstack_merger.{}.", i);
    if (name.starts_with(merger)) name.replace(0, merger.size(), str("v.deepstack.{}.", tapped_layers[i]));
  }
  for (const auto& [part, new_part] : kTowerNames) {
    if (const size_t at = name.find(part); at != std::string::npos) return name.replace(at, part.size(), new_part);
  }
  return name;
}

void copy_tower_keys(Editor& file, std::string_view type, Metadata& keys) {
  const auto set = [&](std::string_view name, MetadataValue value) {
    keys.set(str("clip.vision.{}", name), std::move(value));
  };
  const bool is_pixtral = type == "pixtral";
  const bool is_gemma4 = type == "gemma4v";
  keys.set("general.architecture", std::string("clip"));
  keys.set("general.type", std::string("mmproj"));
  keys.set("clip.has_vision_encoder", true);
  keys.set("clip.projector_type", std::string(type));
  keys.set(is_pixtral ? "clip.use_silu" : "clip.use_gelu", true);
  set("attention.layer_norm_epsilon", is_pixtral ? 1e-5F : 1e-6F);
  set("image_size", uint32_t{is_gemma4 ? 224U : 768U});
  set("image_mean", is_pixtral ? std::vector(towers::kClipMean.begin(), towers::kClipMean.end())
                               : std::vector(3, is_gemma4 ? 0 : 0.5F));
  set("image_std", is_pixtral ? std::vector(towers::kClipDeviation.begin(), towers::kClipDeviation.end())
                              : std::vector(3, is_gemma4 ? 1 : 0.5F));
  const auto copy = [&](const std::string& theirs, std::string_view ours) {
    const MetadataValue* value = file.metadata().find(file.key(theirs));
    const bool is_list = file.metadata().is_array(file.key(theirs));
    if (value != nullptr && (is_list ? !file.metadata().numbers(file.key(theirs)).empty() : file.number(theirs) != 0))
      set(ours, *value);
  };
  for (const char* name : {"block_count", "embedding_length", "feed_forward_length", "image_size", "patch_size",
                           "attention.head_count", "attention.layer_norm_epsilon", "rope.freq_base",
                           "spatial_merge_size", "projector.scale_factor", "image_mean", "image_std"})
    copy(str("vision.{}", name), name);
  copy("spatial_merge_size", "spatial_merge_size");
  const double rows_a_side = std::sqrt(file.number("mm.tokens_per_image"));
  if (const double merge = file.number("vision.image_size") / file.number("vision.patch_size") / rows_a_side;
      merge >= 1 && merge <= UINT8_MAX)
    set("projector.scale_factor", static_cast<uint32_t>(merge));
  copy("vision.shortest_edge", "image_min_pixels");
  if (type == "qwen3vl_merger") copy("vision.longest_edge", "image_max_pixels");
}

/// llama.cpp has a Qwen's queries, keys and values as one tensor.
void join_heads(Checkpoint& tower) {
  const Checkpoint apart = tower;
  std::erase_if(tower.tensors,
                [](const Tensor& each) { return contains(each.name, ".attn_k.") || contains(each.name, ".attn_v."); });
  for (Tensor& tensor : tower.tensors) {
    const size_t at = tensor.name.find(".attn_q.");
    if (at == std::string::npos) continue;
    const auto named = [&, name = tensor.name](const char* part) {
      return std::string(name).replace(at, 7, str(".attn_{}", part));
    };
    const bool is_bias = tensor.shape.size() == 1;
    std::vector<Tensor> parts;
    for (const char* part : {"q", "k", "v"}) {
      const Tensor* own = apart.find(named(part));
      if (own == nullptr || own->shape != tensor.shape) throw Error("it lacks the tensor {}", named(part));
      parts.push_back(is_bias ? reshaped(*own, {own->weights(), 1}) : *own);
    }
    tensor = joined_rows(parts);
    if (is_bias) tensor = reshaped(tensor, {tensor.weights()});
    tensor.name = named("qkv");
  }
}

void respell_tower_tensors(std::string_view type, Checkpoint& tower) {
  const auto count = [&](const char* name) { return count_in(tower.metadata, str("clip.vision.{}", name), {}, {}); };
  const size_t patch = count("patch_size");
  std::vector<Tensor> more;
  for (Tensor& tensor : tower.tensors) {
    const std::string name = tensor.name;
    if (type == "pixtral" && (name.ends_with(".attn_q.weight") || name.ends_with(".attn_k.weight")))
      tensor = interleave_halves(tensor, count("attention.head_count"));
    if (name == "v.blk.0.ffn_up.weight")
      tower.metadata.set("clip.vision.feed_forward_length", static_cast<uint32_t>(tensor.rows()));
    if (type == "qwen3vl_merger" && name == "v.patch_embd.weight") {
      const size_t width = count("embedding_length");
      more = towers::frames_of(reshaped(tensor, {width, tensor.weights() / width}), patch);
      tensor = more.front();
      more.erase(more.begin());
    }
  }
  tower.tensors.insert(tower.tensors.end(), more.begin(), more.end());
  if (type == "qwen3vl_merger") join_heads(tower);
}

}  // namespace

std::optional<Checkpoint> tower_within(Editor& file) {
  const auto is_of_tower = [](const Tensor& each) {
    return each.name.starts_with("v.") || (each.name.starts_with("mm.") && !each.name.starts_with("mm.a."));
  };
  if (std::ranges::none_of(file.tensors(), is_of_tower)) return std::nullopt;
  const auto* known =
      std::ranges::find(kProjectorTypes, file.family(), &std::pair<std::string_view, std::string_view>::first);
  if (known == std::end(kProjectorTypes)) throw Error("the vision tower of {} is not supported", quote(file.family()));

  Checkpoint tower{.format = "gguf"};
  copy_tower_keys(file, known->second, tower.metadata);
  const std::vector<int64_t> tapped = file.metadata().integers(file.key("vision.deepstack_visual_indexes"));
  for (const Tensor& tensor : file.tensors()) {
    // The last has the bounds once more, which have tensors of their own.
    if (is_of_tower(tensor) && tensor.name != "v.clamp_data")
      tower.tensors.emplace_back(tensor).name = tower_name(tensor.name, tapped);
  }
  respell_tower_tensors(known->second, tower);
  count_deepstack_layers(tower, file.metadata());
  return tower;
}

}  // namespace infer::spellings
