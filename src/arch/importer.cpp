#include "arch/importer.h"

#include <algorithm>
#include <filesystem>

#include "arch/family.h"
#include "arch/limits.h"
#include "arch/weights.h"
#include "base/log.h"
#include "formats/adapter.h"
#include "formats/foreign.h"
#include "formats/packed/packed.h"

namespace infer {
namespace {

std::string numbered(std::string_view pattern, const std::string& number) {
  std::string name(pattern);
  const size_t mark = name.find('#');
  return mark == std::string::npos ? name : name.replace(mark, 1, number);
}

const Family& family_of(const Config& config, const std::string& folder) {
  const std::string type = config.text("model_type").value_or("");
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    if (std::ranges::count(family.model_types, type) != 0) return family;
    for (const auto* types : {&family.model_types, &family.multimodal_types})
      known.insert(known.end(), types->begin(), types->end());
  }
  throw Error("{} has the model_type {}, which is not supported; these are: {}", folder, quote(type),
              join(known, ", "));
}

/// Nothing unless it is a multimodal checkpoint of a known kind.
std::optional<Config> text_config_of(const Config& config) {
  const std::string type = config.text("model_type").value_or("");
  const auto wraps = [&](const Family& family) { return std::ranges::count(family.multimodal_types, type) != 0; };
  const auto family = std::ranges::find_if(families(), wraps);
  if (family == families().end()) return std::nullopt;
  const std::optional<Config> text = config.section("text_config");
  if (!text) throw Error("config.json has the model_type {}, but no text_config", quote(type));
  const size_t place = std::ranges::find(family->multimodal_types, type) - family->multimodal_types.begin();
  return text->assuming(str(R"({{"model_type": "{}", "tie_word_embeddings": {}}})", family->model_types[place],
                            config.flag("tie_word_embeddings").value_or(true)));
}

void import_sampling(const std::string& folder, Metadata& metadata) {
  const std::string path = folder + "/generation_config.json";
  if (!std::filesystem::exists(path)) return;
  const Config config(path);
  for (const auto& [theirs, ours] : {std::pair{"temperature", "temp"},
                                     {"top_p", "top_p"},
                                     {"min_p", "min_p"},
                                     {"repetition_penalty", "penalty_repeat"}}) {
    if (const auto value = config.number(theirs)) metadata.set(str("general.sampling.{}", ours), float(*value));
  }
  if (const auto top_k = config.number("top_k")) {
    metadata.set("general.sampling.top_k", static_cast<int32_t>(std::clamp<double>(*top_k, 0, INT32_MAX)));
  }
  if (config.flag("do_sample") == false) metadata.set("general.sampling.temp", 0.0F);
}

/// The repository's name for a folder in the hub's cache, else the folder's own.
std::string name_of(const std::string& folder) {
  const std::filesystem::path path = std::filesystem::canonical(folder);
  if (path.parent_path().filename() != "snapshots") return path.filename().string();
  const std::string repository = path.parent_path().parent_path().filename().string();
  const size_t dashes = repository.rfind("--");
  return dashes == std::string::npos ? repository : repository.substr(dashes + 2);
}

}  // namespace

Checkpoint import_folder(const std::string& folder) {
  if (!std::filesystem::exists(folder + "/config.json")) {
    if (peft_folder(folder)) throw adapter_is_no_model(folder);
    refuse_foreign_folder(folder);
    throw Error("{} has no config.json; give a model's folder, or a .gguf file", folder);
  }
  const Config config(folder + "/config.json");
  if (!config.mentions("model_type")) refuse_foreign_folder(folder);
  if (peft_folder(folder))
    log::warning("{} also holds a LoRA adapter, which applies only if it is given to --lora", folder);
  family_of(text_config_of(config).value_or(config), folder);  // before the weights are looked for
  return import_model(config, read_unpacked(folder, config), folder);
}

Checkpoint import_model(const Config& config, Checkpoint source, const std::string& folder) {
  const std::optional<Config> text = text_config_of(config);
  const Config& model = text ? *text : config;
  const Family& family = family_of(model, folder);
  if (model.flag("is_causal") == false) throw model.unsupported("is_causal", "true");
  source.metadata.set("general.architecture", std::string(family.name));
  source.metadata.set("general.type", std::string("model"));
  source.metadata.set("general.name", name_of(folder));
  try {
    import_sampling(folder, source.metadata);
  } catch (const Error& error) {
    log::warning("{}; its sampling settings may not be followed", error.what());
  }

  Importer importer(model, family.name, std::move(source));
  importer.replace_prefix("model.");
  if (text) importer.keep_text_model();
  family.import(importer);
  return std::move(importer).finish();
}

Importer::Importer(Config config, std::string_view architecture, Checkpoint source)
    : config_(std::move(config)), architecture_(architecture), result_(std::move(source)) {
  for (const Tensor& tensor : result_.tensors) waiting_[tensor.name] = tensor;
  result_.tensors.clear();
  layers_ = result_.metadata.integer(str("{}.block_count", architecture_)).value_or(0);
  is_mlx_ = result_.format == "mlx";
  if (is_mlx_ && result_.packing.empty()) result_.format = "safetensors";
}

void Importer::set(std::string_view key, MetadataValue value) {
  result_.metadata.set(str("{}.{}", architecture_, key), std::move(value));
}

size_t Importer::count(std::string_view key, std::optional<size_t> otherwise) const {
  return count_in(result_.metadata, str("{}.{}", architecture_, key), std::nullopt, otherwise);
}

void Importer::copy_number(std::string_view theirs, std::string_view key) {
  if (const std::optional<double> value = config_.number(theirs)) set(key, static_cast<float>(*value));
}

void Importer::set_layers(uint32_t count) {
  if (count > kMostLayers) throw Error("config.json has {} layers, and the limit is {}", count, kMostLayers);
  if (count > waiting_.size())
    throw Error("config.json has {} layers, but there are {} tensors", count, waiting_.size());
  set("block_count", layers_ = count);
}

void Importer::for_each_layer(std::string_view pattern,
                              const std::function<void(const std::string& number)>& work) const {
  const uint32_t count = pattern.find('#') == std::string_view::npos ? 1 : layers_;
  for (uint32_t layer = 0; layer < count; ++layer) work(std::to_string(layer));
}

void Importer::take(std::string_view module, std::string_view gguf_name, const Transform& weight,
                    const Transform& bias) {
  take_tensor(str("{}.weight", module), str("{}.weight", gguf_name), weight);
  take_tensor(str("{}.bias", module), str("{}.bias", gguf_name), bias);
  take_tensor(str("{}.weight{}", module, kFactorA), str("{}.weight{}", gguf_name, kFactorA));
  take_tensor(str("{}.weight{}", module, kFactorB), str("{}.weight{}", gguf_name, kFactorB), weight);
}

void Importer::take_tensor(std::string_view name, std::string_view gguf_name, const Transform& transform) {
  for_each_layer(name, [&](const std::string& number) {
    if (!has(numbered(name, number))) return;
    const Tensor source = extract(numbered(name, number));
    add(numbered(gguf_name, number), transform ? transform(source) : source);
  });
}

Tensor Importer::extract(const std::string& name, bool is_weights) {
  require(name);
  Tensor tensor = std::move(waiting_.extract(name).mapped());
  if ((is_weights && info(tensor.encoding).decode == nullptr) || tensor.weights() == 0)
    throw Error("tensor {} is empty or not of floats, and config.json does not say how it is packed",
                quote(tensor.name));
  return tensor;
}

void Importer::change(std::string_view suffix, const Transform& transform) {
  for (Tensor& tensor : result_.tensors) {
    if (tensor.name.ends_with(suffix)) tensor = transform(tensor);
  }
}

void Importer::take_head(bool tied_by_default) {
  if (!config_.flag("tie_word_embeddings").value_or(tied_by_default) && !waiting_.contains("lm_head.weight")) {
    throw Error("the model has no lm_head.weight, and config.json does not set tie_word_embeddings");
  }
  // PyTorch stores a tied head as a second view of the embedding.
  const auto is_head = [&](const Tensor& tensor) {
    const Tensor& head = waiting_.at("lm_head.weight");
    return tensor.name == "token_embd.weight" && head.view && tensor.view == head.view && tensor.shape == head.shape &&
           tensor.encoding == head.encoding;
  };
  if (has("lm_head.weight") && std::ranges::any_of(result_.tensors, is_head)) ignore("lm_head.weight");
  take("lm_head", "output");
}

void Importer::require(std::string_view tensor) const {
  for_each_layer(tensor, [&](const std::string& number) {
    const std::string name = numbered(tensor, number);
    if (!waiting_.contains(name)) throw Error("config.json calls for the tensor {}, which the model lacks", name);
  });
}

void Importer::ignore(std::string_view tensor) {
  for_each_layer(tensor, [&](const std::string& number) { waiting_.erase(numbered(tensor, number)); });
}

void Importer::add(Tensor tensor) { result_.tensors.push_back(std::move(tensor)); }

void Importer::add(std::string gguf_name, Tensor tensor) {
  tensor.name = std::move(gguf_name);
  add(std::move(tensor));
}

void Importer::ignore_all(std::string_view prefix) {
  std::erase_if(waiting_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

void Importer::replace_prefix(std::string_view prefix, std::string_view replacement) {
  std::map<std::string, Tensor> renamed;
  for (const auto& [name, tensor] : waiting_) {
    const std::string shorter = name.starts_with(prefix) ? std::string(replacement) + name.substr(prefix.size()) : name;
    if (!renamed.emplace(shorter, tensor).second) throw Error("the model has two of {}", quote(shorter));
  }
  waiting_ = std::move(renamed);
}

void Importer::keep_text_model() {
  for (const char* part : {"visual.", "vision_tower.", "multi_modal_projector.", "vision_embedder.", "embed_vision.",
                           "audio_tower.", "embed_audio."})
    ignore_all(part);
  replace_prefix("language_model.");
  replace_prefix("model.");
}

std::optional<std::string> Importer::first_left() const {
  return waiting_.empty() ? std::nullopt : std::optional(waiting_.begin()->second.name);
}

Checkpoint Importer::finish() && {
  if (const std::optional<std::string> left = first_left()) {
    throw Error("tensor {} has no place in a {} model with this config.json, which would run wrongly without it",
                quote(*left), architecture_);
  }
  return std::move(result_);
}

}  // namespace infer
