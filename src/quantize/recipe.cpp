#include "quantize/recipe.h"

#include <algorithm>

#include "base/error.h"
#include "formats/pattern.h"
#include "formats/tensor_names.h"
#include "quantize/tensor_kinds.h"

namespace infer {
namespace {

TensorRole role_of(std::string_view name, bool is_tied) {
  if (name == kHeadName || (name == kEmbeddingName && is_tied)) return TensorRole::head;
  if (name == kEmbeddingName || name == "per_layer_token_embd.weight") return TensorRole::embedding;
  const std::string_view kind = kind_in(name);
  if (kind == "attn_q") return TensorRole::query;
  if (kind == "attn_k") return TensorRole::key;
  if (kind == "attn_v" || kind.starts_with("attn_qkv") || kind == "attn_kv_b") return TensorRole::value;
  if (kind == "attn_output") return TensorRole::attention_output;
  if (kind.starts_with("ffn_down")) return TensorRole::down;
  return kind.starts_with("ffn_gate") || kind.starts_with("ffn_up") ? TensorRole::gate_or_up : TensorRole::other;
}

/// All but the role and the layer.
Place place_in(const Metadata& metadata, bool has_importance) {
  const auto count = [&](std::string_view name, int64_t otherwise) {
    const std::string key = str("{}.{}", metadata.text("general.architecture").value_or(""), name);
    const int64_t value = metadata.is_array(key) ? metadata.integers(key).at(0) : metadata.integer(key).value_or(0);
    return static_cast<size_t>(value > 0 ? value : otherwise);
  };
  const size_t heads = count("attention.head_count", 1);
  return {.layers = count("block_count", 1),
          .queries_per_key = heads / count("attention.head_count_kv", heads),
          .experts = count("expert_count", 0),
          .has_importance = has_importance};
}

/// For each tensor, what the first override that matches it says.
std::vector<std::optional<Encoding>> overridden(const Checkpoint& checkpoint, const Recipe& recipe) {
  std::vector<std::optional<Encoding>> encodings(checkpoint.tensors.size());
  for (const auto& [pattern, encoding] : recipe.overrides) {
    bool matches = false;
    try {
      const Pattern expression("(?i)" + pattern);
      for (size_t i = 0; i < encodings.size(); ++i) {
        if (!is_matrix(checkpoint.tensors[i]) || !expression.is_in(checkpoint.tensors[i].name)) continue;
        matches = true;
        if (!encodings[i]) encodings[i] = encoding;
      }
    } catch (const Error&) {
      throw UsageError("{} is not a regular expression, or takes too long to match", quote(pattern));
    }
    if (!matches) throw UsageError("{} matches no matrix; `infer inspect --tensors` lists them", quote(pattern));
  }
  return encodings;
}

}  // namespace

std::vector<Assignment> assign(const Checkpoint& checkpoint, const Recipe& recipe, bool has_importance) {
  const bool is_tied = checkpoint.find(kHeadName) == nullptr;
  const std::vector<std::optional<Encoding>> overrides = overridden(checkpoint, recipe);
  Place place = place_in(checkpoint.metadata, has_importance);
  std::vector<Assignment> assignments;
  for (const Tensor& tensor : checkpoint.tensors) {
    std::optional<Encoding> chosen = overrides[assignments.size()];
    if (!is_matrix(tensor)) {
      const Encoding kept = is_table_of_experts(tensor) ? tensor.encoding : Encoding::f32;
      assignments.push_back({kept, kept, false});
      continue;
    }
    const Encoding own = info(tensor.encoding).is_in_gguf() ? tensor.encoding : Encoding::q8_0;
    place.role = role_of(tensor.name, is_tied);
    place.layer = layer_in(tensor.name).value_or(0);
    if (place.role == TensorRole::head && (recipe.head || recipe.leaves_head)) chosen = recipe.head.value_or(own);
    if (tensor.name == kEmbeddingName && recipe.embedding) chosen = recipe.embedding;

    if (!chosen && (is_trained_rounded(tensor) || is_steering(tensor))) chosen = own;

    const Encoding usual = recipe.preset->usual;
    const Encoding wanted = chosen.value_or(recipe.is_pure ? usual : recipe.preset->encoding_for(place));
    // A head of an odd width is spared the fallback's few bits.
    const bool is_odd_head = !chosen && !recipe.is_pure && place.role == TensorRole::head &&
                             tensor.columns() % info(usual).block_weights != 0;
    assignments.push_back({fitted(is_odd_head ? Encoding::q8_0 : wanted, tensor.columns()), wanted, !chosen});
  }
  return assignments;
}

}  // namespace infer
