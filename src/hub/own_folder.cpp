#include "hub/own_folder.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "hub/disk.h"
#include "hub/selection.h"

namespace infer::hub {
namespace {

/// Those in the folder, and in subfolders down to `depth`. Hidden ones, such as the `._` files of macOS, are left out.
Files visible_files(const fs::path& folder, int depth) {
  Files files;
  for (const fs::path& entry : entries_in(folder)) {
    const std::string name = entry.filename().generic_string();
    if (name.starts_with('.')) continue;
    if (const std::optional<uint64_t> size = size_of(entry)) {
      files[name] = *size;
    } else if (depth > 0) {
      for (const auto& [path, bytes] : visible_files(entry, depth - 1)) files[str("{}/{}", name, path)] = bytes;
    }
  }
  return files;
}

}  // namespace

bool is_model_folder(const std::string& folder) {
  const Files files = visible_files(folder, 1);
  const auto is_weights = [](const auto& file) {
    return is_folder_weights(file.first) || file.first.ends_with(".onnx") ||
           file.first.ends_with(".mlpackage/Manifest.json");
  };
  return (files.contains("config.json") || files.contains("genai_config.json") ||
          files.contains("adapter_config.json")) &&
         std::ranges::any_of(files, is_weights);
}

std::string model_in_folder(const std::string& folder, bool tokenizer_only) {
  if (is_model_folder(folder) || (tokenizer_only && size_of(folder + "/tokenizer.json"))) return folder;
  std::vector<GgufModel> models = gguf_models(visible_files(folder, 0));
  if (models.empty()) models = gguf_models(visible_files(folder, 1));
  if (!std::ranges::all_of(models, &GgufModel::is_side_file))
    std::erase_if(models, [](const GgufModel& model) { return model.is_side_file; });
  if (models.empty()) return folder;
  if (models.size() == 1) return (fs::path(folder) / models[0].shards[0]).generic_string();
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const GgufModel& model : models) names.push_back(printable(model.shards[0]));
  throw Error("{} holds several models; give the path of one of {}", quote(folder), join(names, ", "));
}

}  // namespace infer::hub
