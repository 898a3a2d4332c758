#include "hub/selection.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "hub/disk.h"
#include "hub/projectors.h"

namespace infer::hub {
namespace {

Selection files_of(const GgufModel& model, const Files& files) {
  Selection selection = {.entry = model.shards[0], .weights = model.shards};
  const auto folder_of = [](std::string_view path) { return path.substr(0, path.size() - file_name(path).size()); };
  std::vector<std::string> beside;
  for (const auto& [path, size] : files) {
    if (is_safe_path(path) && (folder_of(path).empty() || folder_of(path) == folder_of(selection.entry)))
      beside.push_back(path);
  }
  if (const std::optional<std::string> projector = choose_projector(beside, selection.entry))
    selection.extras = {*projector};
  return selection;
}

/// sentence-transformers has a folder such as 1_Pooling for each step after the layers.
bool is_of_module(const std::string& path, const Files& files) {
  const std::string folder(before(path, "/"));
  const std::string_view name = after(path, "/");
  const bool is_weights =
      name == "model.safetensors" || (name == "pytorch_model.bin" && !files.contains(folder + "/model.safetensors"));
  return is_safe_path(path) && (folder.ends_with("_Pooling") || folder.ends_with("_Dense")) &&
         (name == "config.json" || is_weights);
}

/// By its path, or else by its name alone. Any shard stands for the model.
Selection select_gguf_file(const Files& files, const std::vector<GgufModel>& models, const ModelName& name) {
  const std::string wanted = lower_case(name.quant);
  for (const bool in_any_folder : {false, true}) {
    const auto is_wanted = [&](std::string_view path) {
      return lower_case(in_any_folder ? file_name(path) : path) == wanted;
    };
    for (const GgufModel& model : models) {
      if (std::ranges::any_of(model.shards, is_wanted)) return files_of(model, files);
    }
  }
  if (files.contains(name.quant)) {
    throw Error("{} of {} is not a language model; choose another file", name.quant, name.repository);
  }
  throw Error("{} has no file {}; check the name", name.repository, name.quant);
}

Selection select_quantization(const Files& files, const std::vector<GgufModel>& models, const ModelName& name) {
  const auto is_exact = [&](const GgufModel& model) {
    return name.quant.empty() || has_word(model.shards[0], name.quant);
  };
  const auto rank = [&](const GgufModel& model) {
    const bool whole = files.contains(model.shards.back());
    return std::tuple(!is_exact(model), !has_word(file_name(model.shards[0]), name.quant), model.distance(), !whole,
                      model.may_be_side_file(), model.shards[0].size());
  };
  const GgufModel* best = nullptr;
  std::set<std::string> labels;
  for (const GgufModel& model : models) {
    const std::string label = model.label();
    labels.insert(label);
    const bool is_variant = label != model.stem && lower_case(label).starts_with(lower_case(name.quant) + '_');
    if ((is_exact(model) || is_variant) && (best == nullptr || rank(model) < rank(*best))) best = &model;
  }
  if (best == nullptr)
    throw Error("{} has no {} file; choose from {}", name.repository, name.quant, join(labels, ", "));
  Selection selection = files_of(*best, files);
  selection.is_variant = !is_exact(*best);
  return selection;
}

/// One file or an index. AutoGPTQ and ExLlamaV2 have names of their own, and may keep the original's index.
std::vector<std::string> weight_files(const Files& files) {
  if (files.contains("model.safetensors")) return {"model.safetensors"};
  std::vector<std::string> own;
  for (const auto& [path, size] : files) {
    if (path.ends_with(".safetensors") && path.find('/') == kNowhere &&
        (path.starts_with("gptq_model") || path.starts_with("output")))
      own.push_back(path);
  }
  for (const char* name : {"model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (own.empty() && files.contains(name)) return {name};
  }
  if (own.empty() && files.contains("openvino_model.xml")) return {"openvino_model.bin", "openvino_model.xml"};
  return own;
}

std::vector<std::string> shards_in_index(const std::string& path, const std::string& repository) {
  const Json index = read_json(path);
  std::set<std::string> shards;
  if (index.contains("weight_map")) {
    for (const Json& value : index.at("weight_map")) {
      const std::string shard = value.is_string() ? value.get<std::string>() : dump_json(value);
      if (!is_safe_path(shard) || !is_folder_weights(shard)) {
        throw Error("{} of {} names {}, which is no weight file of its own", file_name(path), repository, quote(shard));
      }
      shards.insert(shard);
    }
  }
  if (shards.empty()) throw Error("{} of {} names no weights", file_name(path), repository);
  return {shards.begin(), shards.end()};
}

}  // namespace

Selection select_files(const Files& files, const ModelName& name, bool tokenizer_only, const std::string& snapshot) {
  if (is_folder_weights(name.quant)) {
    if (name.quant.find('/') == kNowhere) return select_folder(files, name, tokenizer_only, snapshot);
    throw Error("{} is in a subfolder of {}; download that folder, and give its path", name.quant, name.repository);
  }
  const std::vector<GgufModel> all = gguf_models(files);
  if (is_gguf(name.quant)) return select_gguf_file(files, all, name);

  std::vector<GgufModel> models = all;
  std::erase_if(models, [](const GgufModel& model) { return model.is_side_file; });
  if (models.empty() && names_draft(file_name(name.repository))) models = all;
  if (!models.empty()) return select_quantization(files, models, name);
  if (!all.empty() && (!name.quant.empty() || weight_files(files).empty())) {
    throw Error("the GGUF files of {0} are drafts for another model; name one in full, as in {0}:{1}", name.repository,
                all[0].shards[0]);
  }
  if (!name.quant.empty()) {
    throw Error("{} has no GGUF files; leave out :{}, or name a GGUF repository", name.repository, name.quant);
  }
  return select_folder(files, name, tokenizer_only, snapshot);
}

Selection select_folder(const Files& files, const ModelName& name, bool tokenizer_only, const std::string& snapshot) {
  Selection selection;
  const auto take = [&](std::vector<std::string>& list, std::initializer_list<const char*> paths) {
    for (const char* path : paths) {
      if (files.contains(path)) list.emplace_back(path);
    }
  };
  if (!tokenizer_only) {
    selection.weights = weight_files(files);
    for (const char* adapter : {"adapter_model.safetensors", "adapter_model.bin"}) {
      if (selection.weights.empty() && files.contains(adapter) && files.contains("adapter_config.json"))
        return {.settings = {"adapter_config.json"}, .weights = {adapter}};
    }
    if (selection.weights.empty() || !files.contains("config.json")) {
      throw Error(
          "{} has no GGUF file, and no config.json with safetensors, PyTorch or OpenVINO weights; choose a repository "
          "that has",
          name.repository);
    }
    if (const std::string index = str("{}/{}", snapshot, selection.weights[0]);
        is_weight_index(index) && size_of(index)) {
      for (std::string& shard : shards_in_index(index, name.repository)) selection.weights.push_back(std::move(shard));
    }
    take(selection.settings, {"quantize_config.json", "hf_quant_config.json", "modules.json",
                              "sentence_bert_config.json", "config_sentence_transformers.json"});
    take(selection.extras, {"preprocessor_config.json", "processor_config.json"});
    for (const auto& [path, size] : files) {
      if (is_of_module(path, files)) selection.settings.push_back(path);
    }
  }

  const bool has_json = files.contains("tokenizer.json");
  if (!has_json && !files.contains("tokenizer.model") &&
      !(files.contains("vocab.json") && files.contains("merges.txt"))) {
    throw Error("{} has no tokenizer files; choose a repository that has", name.repository);
  }
  take(selection.settings, {"config.json", "tokenizer_config.json", "chat_template.jinja", "tokenizer.json"});
  for (const auto& [path, size] : files) {
    if (path.starts_with("additional_chat_templates/") && path.ends_with(".jinja") && is_safe_path(path))
      selection.settings.push_back(path);
  }
  take(tokenizer_only ? selection.extras : selection.settings, {"generation_config.json"});
  take(has_json ? selection.extras : selection.settings, {"tokenizer.model", "vocab.json", "merges.txt"});
  take(selection.extras, {"special_tokens_map.json", "added_tokens.json", "chat_template.json"});
  return selection;
}

}  // namespace infer::hub
