#include "arch/folder_import.h"

#include <algorithm>
#include <filesystem>

#include "arch/encoders/sentence_transformers.h"
#include "arch/family.h"
#include "arch/importer.h"
#include "arch/towers/tower.h"
#include "base/log.h"
#include "formats/adapter.h"
#include "formats/foreign.h"
#include "formats/packed/packed.h"
#include "formats/packed/tensorrt_llm.h"

namespace infer {
namespace {

const Family& family_of(const Config& config, const std::string& folder) {
  const std::string type = config.text("model_type").value_or("");
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    if (std::ranges::count(family.model_types, type) != 0 && (family.claims == nullptr || family.claims(config)))
      return family;
    for (const auto* types : {&family.model_types, &family.multimodal_types})
      known.insert(known.end(), types->begin(), types->end());
  }
  std::ranges::sort(known);
  known.erase(std::unique(known.begin(), known.end()), known.end());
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
  return text->assuming(
      str(R"({{"model_type": "{}", "tie_word_embeddings": {}}})",
          family->model_types[family->model_types.size() == family->multimodal_types.size() ? place : 0],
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
  if (tensorrt_llm::is_checkpoint(config)) {
    const Config plain = tensorrt_llm::plain_config(folder, config);
    return import_model(plain, read_unpacked(folder, config), folder);
  }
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
  if (model.flag("is_causal") == false && family.use != Family::Use::vectors)
    throw model.unsupported("is_causal", "true");
  source.metadata.set("general.architecture", std::string(family.name));
  source.metadata.set("general.type", std::string("model"));
  source.metadata.set("general.name", name_of(folder));
  try {
    import_sampling(folder, source.metadata);
  } catch (const Error& error) {
    log::warning("{}; its sampling settings may not be followed", error.what());
  }

  if (text && config.is_section("vision_config")) {
    source.set_tower([&] { return import_tower(config, source, folder); });
    if (source.tower) count_deepstack_layers(*source.tower, source.metadata);
  }

  Importer importer(model, family.name, std::move(source));
  importer.replace_prefix("model.");
  if (text) importer.keep_text_model();
  if (has_modules(folder) || importer.is_classifier()) importer.excuse_head();
  family.import(importer);
  return std::move(importer).finish();
}

}  // namespace infer
