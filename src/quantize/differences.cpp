#include "quantize/differences.h"

#include <algorithm>

#include "arch/family.h"
#include "base/log.h"
#include "library/entry.h"
#include "library/facts.h"
#include "text/tokenizer_import.h"

namespace infer {

void warn_of_omissions(const Model& model) {
  const hub::Preset& preset = entry_of(model).preset;
  std::map<std::string, uint64_t> left_out = checkpoint_of(model).left_out;
  if (const Checkpoint* tower = tower_of(model)) {
    left_out.erase(std::string(kVisionTower));
    left_out.insert(tower->left_out.begin(), tower->left_out.end());
  }
  for (const auto& [part, bytes] : left_out)
    log::warning("the written file leaves out {} ({}); keep the source if you need that", part, human_bytes(bytes));
  std::vector<std::string_view> settings;
  if (!preset.system.empty()) settings.emplace_back("system prompt");
  if (!preset.messages.empty()) settings.emplace_back("messages");
  if (preset.parameters != hub::Preset().parameters) settings.emplace_back("parameters");
  if (!preset.projector.empty() && !model.can_see()) settings.emplace_back("projector for images or sound");
  if (!settings.empty())
    log::warning("the written file leaves out what Ollama keeps beside the model: its {}", join(settings, ", "));
}

void warn_of_differences(const Metadata& metadata) {
  for (const std::string& difference : llama_cpp_tokenizer_differences(metadata)) log::warning("{}", difference);
  const std::string family = metadata.text("general.architecture").value_or("");
  if (family != "gemma-embedding" && metadata.contains(family + ".dense_2_feat_in"))
    log::warning("llama.cpp has no dense layers in this family, so it will not give the same vectors");
  std::vector<std::string_view> ignored;
  for (const auto& [key, usual] : {std::pair{"rope.scaling.yarn_beta_fast", 32}, {"rope.scaling.yarn_beta_slow", 1}}) {
    if (metadata.number(str("{}.{}", family, key)).value_or(usual) != usual) ignored.emplace_back(key);
  }
  if (const auto known = std::ranges::find(families(), family, &Family::name); known != families().end())
    ignored.insert(ignored.end(), known->ignored_by_llama_cpp.begin(), known->ignored_by_llama_cpp.end());
  if (metadata.flag(str("{}.rope.scaling.yarn_truncate", family)) == false)
    ignored.emplace_back("rope.scaling.yarn_truncate");
  for (const std::string_view key : ignored) {
    if (metadata.contains(str("{}.{}", family, key)))
      log::warning("llama.cpp ignores {}.{}, so its answers may differ", family, key);
  }
}

}  // namespace infer
