#include "library/mtp_file.h"

#include <algorithm>

#include "base/error.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "library/opening.h"

namespace infer {
namespace {

std::string key_of(const Metadata& metadata, std::string_view name) {
  return str("{}.{}", metadata.text("general.architecture").value_or(""), name);
}

/// Without its MTP layers.
int64_t own_layers(const Metadata& metadata) {
  const auto count = [&](const char* name) {
    return std::clamp<int64_t>(metadata.integer(key_of(metadata, name)).value_or(0), 0, INT32_MAX);
  };
  return count("block_count") - count("nextn_predict_layers");
}

/// Its embedding and its output matrix are copies of the model's.
void add_head(const Checkpoint& head, Checkpoint& model) {
  const int64_t layers = own_layers(model.metadata);
  const auto is_mtp = [layer = str("blk.{}.", layers)](const Tensor& tensor) { return tensor.name.starts_with(layer); };
  std::erase_if(model.tensors, is_mtp);
  std::ranges::copy_if(head.tensors, std::back_inserter(model.tensors), is_mtp);
  for (const char* name : {"block_count", "nextn_predict_layers", "attention.compress_ratios"}) {
    const std::string key = key_of(model.metadata, name);
    const MetadataValue* value = head.metadata.find(key);
    value != nullptr ? model.metadata.set(key, *value) : model.metadata.erase(key);
  }
  model.files.insert(model.files.end(), head.files.begin(), head.files.end());
  model.watch.add(head.watch);
}

}  // namespace

bool is_mtp_head(const std::string& path) {
  if (model_folder(path)) return false;
  const Checkpoint file = open_checkpoint(path);
  const auto has = [&](const auto& is_it) { return std::ranges::any_of(file.tensors, is_it, &Tensor::name); };
  return has([](const std::string& name) { return name.ends_with(".nextn.eh_proj.weight"); }) &&
         (own_layers(file.metadata) <= 0 || !has([](const std::string& name) { return name.starts_with("blk.0."); }));
}

Model with_mtp_head(Model model, const std::string& path) {
  const LoadedModel& bare = *internals(model);
  const Checkpoint head = open_checkpoint(path);
  Checkpoint checkpoint = bare.checkpoint;
  try {
    if (key_of(head.metadata, "") != key_of(checkpoint.metadata, "")) throw Error("it is of another family");
    if (own_layers(head.metadata) != own_layers(checkpoint.metadata))
      throw Error("it follows {} layers, not {}", own_layers(head.metadata), own_layers(checkpoint.metadata));
    add_head(head, checkpoint);
    const auto joined = std::make_shared<LoadedModel>(std::move(checkpoint), bare.adapters, bare.tower);
    if (!joined->network.mtp_head) throw Error("infer has no MTP for this family");
    set_internals(model, joined);
    return model;
  } catch (const Error& error) {
    throw Error("the MTP head {} does not fit the model: {}", path, error.what());
  }
}

}  // namespace infer
