#include "formats/weight_files.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "formats/foreign.h"
#include "formats/pytorch.h"
#include "formats/safetensors.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

std::set<std::string> names_in_index(const std::string& path) {
  const Json index = read_json(path);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object()) throw damaged_file(path, "it has no weight_map");
  std::set<std::string> names;
  for (const Json& name : *map) {
    if (!name.is_string() || name.get_ref<const std::string&>().find('/') != std::string::npos)
      throw damaged_file(path, str("{} is not the name of a file in its folder", quote(dump_json(name))));
    names.insert(name.get<std::string>());
  }
  return names;
}

}  // namespace

std::set<std::string> weight_file_names(const std::string& folder, bool ignores_index) {
  for (const char* name : {"model.safetensors", "pytorch_model.bin"}) {
    const std::string path = str("{}/{}", folder, name);
    if (fs::exists(path)) return {name};
    if (!ignores_index && fs::exists(path + ".index.json")) return names_in_index(path + ".index.json");
  }
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".safetensors") &&
        std::ranges::none_of(std::array{"adapter_", "model-0", "."},
                             [&](const char* start) { return name.starts_with(start); }))
      names.insert(name);
  }
  return names;
}

Checkpoint read_weight_files(const std::string& folder, bool ignores_index) {
  Checkpoint checkpoint{.format = "safetensors"};
  const std::set<std::string> names = weight_file_names(folder, ignores_index);
  if (names.empty()) {
    refuse_foreign_folder(folder);
    throw Error("{} has no model.safetensors or pytorch_model.bin, and no index of either", folder);
  }
  for (const std::string& name : names) {
    const auto file = shared_map(checkpoint.files.emplace_back(str("{}/{}", folder, name)));
    if (is_zip(file->text())) {
      read_pytorch(file, checkpoint);
    } else {
      read_safetensors(file, checkpoint);
    }
  }
  refuse_repeated_tensors(checkpoint, folder);
  return checkpoint;
}

}  // namespace infer
