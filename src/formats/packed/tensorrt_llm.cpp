#include "formats/packed/tensorrt_llm.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "base/strings.h"
#include "formats/packed/unpacker.h"
#include "formats/transforms.h"
#include "formats/weight_files.h"

namespace infer::tensorrt_llm {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;
using Share = std::map<std::string, Tensor>;

constexpr std::string_view kLayers = "model.layers.";
constexpr std::string_view kEmbedding = "model.embed_tokens.weight";
constexpr std::string_view kHead = "lm_head.weight";

/// In order, since one may be the start of another.
constexpr Renaming kNames[] = {{"transformer.", "model."},
                               {".vocab_embedding.", ".embed_tokens."},
                               {".ln_f.", ".norm."},
                               {".post_layernorm.", ".post_attention_layernorm."},
                               {".attention.", ".self_attn."},
                               {".dense.", ".o_proj."},
                               {".q_layernorm.", ".q_norm."},
                               {".k_layernorm.", ".k_norm."},
                               {".mlp.gate.", ".mlp.up_proj."},
                               {".mlp.fc.", ".mlp.gate_proj."},
                               {".mlp.proj.", ".mlp.down_proj."},
                               {".weights_scaling_factor", ".weight_scale"},
                               {".activation_scaling_factor", ".input_scale"},
                               {".prequant_scaling_factor", ".pre_quant_scale"},
                               {".kv_cache_scaling_factor", ".kv_scale"},
                               {".kv_cache_rcp_scaling_factor", ".k_scale"}};

constexpr Renaming kModelTypes[] = {{"LlamaForCausalLM", "llama"},
                                    {"MistralForCausalLM", "llama"},
                                    {"Qwen2ForCausalLM", "qwen2"},
                                    {"Qwen3ForCausalLM", "qwen3"}};

/// TensorRT-LLM's own converters order quantized weights for one kind of GPU, under the same names.
void refuse_tiled_weights(const Config& config) {
  const std::optional<Config> settings = config.section("quantization");
  const std::optional<Config> producer = config.section("producer");
  if (!settings || (producer && producer->text("name") == "modelopt")) return;
  if (settings->text("quant_algo").value_or("FP8") != "FP8")
    throw settings->unsupported("quant_algo", "FP8, or what Model Optimizer has exported");
}

class Joiner {
 public:
  Joiner(const std::string& folder, const Config& config)
      : folder_(folder),
        config_(config),
        mapping_(config.section("mapping").value()),
        shares_(mapping_.optional_count("tp_size").value_or(1)) {}

  Checkpoint join() && {
    for (size_t stage = 0; stage < mapping_.optional_count("pp_size").value_or(1); ++stage) {
      std::vector<Share> shares;
      while (shares.size() < shares_) shares.push_back(read_share(stage * shares_ + shares.size()));
      first_layer_ = layers_;
      for (const auto& entry : shares[0]) add(entry.first, pieces_of(entry.first, shares));
    }
    trim_vocabulary();
    result_.format = "tensorrt-llm";
    refuse_repeated_tensors(result_, folder_);
    return std::move(result_);
  }

 private:
  Share read_share(size_t rank) {
    const std::string path = str("{}/rank{}.safetensors", folder_, rank);
    Checkpoint stored;
    read_weight_file(result_.files.emplace_back(path), stored);
    for (Tensor& tensor : stored.tensors) {
      for (const auto& [theirs, ours] : kNames) tensor.name = replaced(tensor.name, theirs, ours);
    }
    packed::Unpacker unpacker(std::move(stored), path);
    packed::unpack_modelopt(unpacker);
    const Checkpoint unpacked = std::move(unpacker).finish("", "Model Optimizer");
    if (!unpacked.packing.empty()) result_.packing = unpacked.packing;
    Share share;
    for (const Tensor& tensor : unpacked.tensors) share[tensor.name] = tensor;
    return share;
  }

  std::vector<Tensor> pieces_of(const std::string& name, const std::vector<Share>& shares) const {
    std::vector<Tensor> pieces;
    for (const Share& share : shares) {
      const Tensor& first = shares[0].at(name);
      if (!share.contains(name) || share.size() != shares[0].size() || share.at(name).shape != first.shape)
        throw damaged_file(folder_,
                           str("its ranks differ in the tensor {}, or in their number of tensors", quote(name)));
      if (info(share.at(name).encoding).decode == nullptr || first.weights() == 0 || first.shape.empty() ||
          first.shape.size() > 2)
        throw Error("tensor {} of {} is packed in a way that is not supported", quote(name), folder_);
      pieces.push_back(share.at(name));
    }
    return pieces;
  }

  /// Each stage of a pipeline counts its layers from zero.
  std::string in_whole_model(const std::string& name) {
    if (!name.starts_with(kLayers)) return name;
    uint32_t number = 0;
    const char* rest = std::from_chars(name.data() + kLayers.size(), name.data() + name.size(), number).ptr;
    layers_ = std::max(layers_, first_layer_ + number + 1);
    return str("{}{}{}", kLayers, first_layer_ + number, rest);
  }

  void put(std::string name, Tensor tensor) {
    tensor.name = std::move(name);
    result_.tensors.push_back(std::move(tensor));
  }

  static Tensor joined_outputs(std::vector<Tensor> pieces) {
    return pieces[0].shape.size() == 2 ? joined_rows(std::move(pieces)) : joined_inputs(pieces);
  }

  static Tensor joined_inputs(const std::vector<Tensor>& pieces) {
    Tensor whole = pieces[0];
    for (const Tensor& piece : std::span(pieces).subspan(1)) whole = joined_columns(whole, piece);
    if (pieces[0].shape.size() == 1) whole.shape = {whole.columns()};
    return whole;
  }

  void add(const std::string& stored_name, std::vector<Tensor> pieces) {
    const std::string name = in_whole_model(stored_name);
    const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
    const bool is_split_table = name == kEmbedding && config_.flag("use_parallel_embedding") == true;
    const bool is_split_by_rows = config_.number("embedding_sharding_dim").value_or(0) == 0;
    if (has(".qkv.")) return add_heads(name, pieces);
    if (has(".gate_proj.") || has(".up_proj.") || has("lm_head.") || (is_split_table && is_split_by_rows))
      return put(name, joined_outputs(std::move(pieces)));
    put(name, has(".o_proj.weight") || has(".down_proj.weight") || is_split_table ? joined_inputs(pieces) : pieces[0]);
  }

  /// A share has its queries, keys and values. With fewer KV heads than shares, neighbours have the same one.
  void add_heads(const std::string& name, const std::vector<Tensor>& pieces) {
    const size_t heads = config_.count("num_attention_heads");
    const size_t kv_heads = config_.optional_count("num_key_value_heads").value_or(heads);
    const size_t own[] = {heads / shares_, std::max<size_t>(kv_heads / shares_, 1),
                          std::max<size_t>(kv_heads / shares_, 1)};
    const size_t size = pieces[0].shape[0] / (own[0] + 2 * own[1]);
    if (heads % shares_ != 0 || size * (own[0] + 2 * own[1]) != pieces[0].shape[0] ||
        std::max(kv_heads, shares_) % std::min(kv_heads, shares_) != 0)
      throw damaged_file(folder_, str("tensor {} does not divide into the heads of config.json", quote(name)));
    for (size_t part = 0, first = 0; part < 3; first += own[part++] * size) {
      std::vector<Tensor> slices;
      for (size_t i = 0; i < shares_; i += part == 0 ? 1 : std::max<size_t>(shares_ / kv_heads, 1)) {
        const auto slice = pieces[i].shape.size() == 2 ? slice_rows : slice_columns;
        slices.push_back(slice(pieces[i], first, own[part] * size));
        if (pieces[i].shape.size() == 1) slices.back().shape = {own[part] * size};
      }
      put(replaced(name, ".qkv.", str(".{}_proj.", "qkv"[part])), joined_outputs(std::move(slices)));
    }
  }

  /// Exports pad it with rows of zeros, whose logits could beat those of real tokens.
  void trim_vocabulary() {
    const auto is_table = [](const Tensor& tensor) {
      return (tensor.name == kEmbedding || tensor.name == kHead) && tensor.shape.size() == 2;
    };
    size_t used = 1;
    for (const Tensor& table : result_.tensors) {
      const auto is_zero = [&](size_t row) {
        return std::ranges::all_of(table.decode_rows(row, 1), [](float weight) { return weight == 0; });
      };
      size_t rows = is_table(table) ? table.rows() : 0;
      while (rows > used && is_zero(rows - 1)) --rows;
      used = std::max(used, rows);
    }
    for (Tensor& table : result_.tensors) {
      if (is_table(table) && table.rows() > used) table = slice_rows(table, 0, used);
    }
  }

  const std::string& folder_;
  const Config& config_;
  const Config mapping_;
  const size_t shares_;  ///< of each layer
  size_t first_layer_ = 0;
  size_t layers_ = 0;
  Checkpoint result_;
};

}  // namespace

bool is_checkpoint(const Config& config) { return config.is_text("architecture") && config.is_section("mapping"); }

Checkpoint read_ranks(const std::string& folder, const Config& config) {
  refuse_tiled_weights(config);
  return Joiner(folder, config).join();
}

Config plain_config(const std::string& folder, const Config& config) {
  const std::string path = folder + "/config.json";
  const auto* type = std::ranges::find(kModelTypes, *config.text("architecture"), &Renaming::first);
  if (type == std::end(kModelTypes))
    throw config.unsupported("architecture", "Llama, Mistral, Qwen2 and Qwen3 in this layout");
  config.require("position_embedding_type", R"("rope_gpt_neox")");
  for (const char* key :
       {"rotary_pct", "embedding_multiplier", "attention_multiplier", "residual_multiplier", "output_multiplier_scale"})
    config.require(key, "1");
  for (const char* key : {"residual_mlp", "qk_layernorm", "remove_duplicated_kv_heads", "use_logn_attn"}) {
    if (config.is_set(key) && (key != std::string_view("qk_layernorm") || type->second != "qwen3"))
      throw config.unsupported(key);
  }
  if (!config.number("rotary_base")) {
    throw Error(
        "{} lacks rotary_base, as when it was exported with transformers 5; set it to the original's rope_theta, and "
        "rotary_scaling to any rope_scaling",
        path);
  }
  const Json stored = read_json(path);
  Json plain = {{"model_type", type->second}, {"tie_word_embeddings", true}, {"rms_norm_eps", 1e-5}};
  for (const char* key : {"num_hidden_layers", "num_attention_heads", "num_key_value_heads", "hidden_size",
                          "intermediate_size", "max_position_embeddings", "hidden_act"}) {
    if (stored.contains(key)) plain[key] = stored[key];
  }
  for (const auto& [theirs, ours] : {std::pair{"norm_epsilon", "rms_norm_eps"},
                                     {"head_size", "head_dim"},
                                     {"rotary_base", "rope_theta"},
                                     {"rotary_scaling", "rope_scaling"}}) {
    if (stored.contains(theirs)) plain[ours] = stored[theirs];
  }
  return {path, std::make_shared<const Json>(std::move(plain))};
}

}  // namespace infer::tensorrt_llm
