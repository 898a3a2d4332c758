#include "arch/importer.h"

#include <algorithm>

#include "arch/family.h"
#include "arch/limits.h"
#include "arch/weights.h"
#include "formats/adapter.h"
#include "formats/tensor_names.h"

namespace infer {
namespace {

std::string numbered(std::string_view pattern, const std::string& number) {
  std::string name(pattern);
  const size_t mark = name.find('#');
  return mark == std::string::npos ? name : name.replace(mark, 1, number);
}

constexpr std::string_view kVisionPrefixes[] = {"visual.", "vision_", "multi_modal_projector.", "embed_vision.",
                                                "connector."};

}  // namespace

bool is_of_vision_tower(std::string_view name) {
  return std::ranges::any_of(kVisionPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

Importer::Importer(Config config, std::string_view architecture, Checkpoint source)
    : config_(std::move(config)), architecture_(architecture), result_(std::move(source)) {
  for (const Tensor& tensor : result_.tensors) waiting_[tensor.name] = tensor;
  result_.tensors.clear();
  layers_ = result_.metadata.integer(str("{}.block_count", architecture_)).value_or(0);
  is_mlx_ = result_.format == "mlx";
  if (is_mlx_ && result_.packing.empty()) result_.format = "safetensors";
}

bool Importer::is_classifier() const {
  return std::ranges::any_of(config_.texts("architectures"),
                             [](const std::string& name) { return name.ends_with("ForSequenceClassification"); });
}

void Importer::copy_activation(std::string_view theirs, std::string_view key, std::string_view usual) {
  const std::string name = config_.text(theirs).value_or(std::string(usual));
  if (activation_named(name) != activation_named(usual)) set(key, name);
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

void Importer::rename(std::string_view name, std::string_view new_name) {
  for_each_layer(name, [&](const std::string& number) {
    auto entry = waiting_.extract(numbered(name, number));
    if (entry.empty()) return;
    entry.key() = numbered(new_name, number);
    if (!waiting_.insert(std::move(entry)).inserted)
      throw Error("the model has two of {}", quote(numbered(new_name, number)));
  });
}

void Importer::change(std::string_view suffix, const Transform& transform) {
  for (Tensor& tensor : result_.tensors) {
    if (tensor.name.ends_with(suffix)) tensor = transform(tensor);
  }
}

void Importer::take_head(bool tied_by_default) {
  if (needs_head_ && !config_.flag("tie_word_embeddings").value_or(tied_by_default) &&
      !waiting_.contains("lm_head.weight")) {
    throw Error("the model has no lm_head.weight, and config.json does not set tie_word_embeddings");
  }
  // PyTorch stores a tied head as a second view of the embedding.
  const auto is_head = [&](const Tensor& tensor) {
    const Tensor& head = waiting_.at("lm_head.weight");
    return tensor.name == kEmbeddingName && head.view && tensor.view == head.view && tensor.shape == head.shape &&
           tensor.encoding == head.encoding;
  };
  if (has("lm_head.weight") && std::ranges::any_of(result_.tensors, is_head)) ignore("lm_head.weight");
  take("lm_head", "output");
}

void Importer::repeat_tied_head() {
  const Tensor* embedding = taken(kEmbeddingName);
  if (embedding != nullptr && taken("output.weight") == nullptr) add("output.weight", *embedding);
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

void Importer::ignore_all(std::string_view prefix) {
  std::erase_if(waiting_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

void Importer::add(Tensor tensor) { result_.tensors.push_back(std::move(tensor)); }

void Importer::add(std::string gguf_name, Tensor tensor) {
  tensor.name = std::move(gguf_name);
  add(std::move(tensor));
}

void Importer::leave_out(std::string_view prefix, std::string_view part) {
  for (const auto& [name, tensor] : waiting_) {
    if (name.starts_with(prefix)) result_.left_out[std::string(part)] += tensor.packed_bytes();
  }
  ignore_all(prefix);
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
  for (const std::string_view prefix : kVisionPrefixes) leave_out(prefix, kVisionTower);
  for (const char* prefix : {"audio_tower.", "embed_audio."}) leave_out(prefix, kAudioTower);
  for (const char* prefix : {"language_model.", "text_model.", "model."}) replace_prefix(prefix);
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
