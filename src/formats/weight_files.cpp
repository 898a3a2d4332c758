#include "formats/weight_files.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "formats/foreign.h"
#include "formats/pytorch.h"
#include "formats/safetensors.h"
#include "formats/unfinished.h"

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
  for (const std::string& name : names) refuse_outside(path, name, "shard");
  return names;
}

}  // namespace

std::set<std::string> weight_file_names(const std::string& folder) {
  std::error_code unreadable;
  const auto exists = [&](const std::string& name) { return fs::exists(folder + "/" + name, unreadable); };
  std::set<std::string> listed;
  for (const std::string name : {"model.safetensors", "pytorch_model.bin"}) {
    if (exists(name)) return {name};
    const std::string index = str("{}/{}.index.json", folder, name);
    if (fs::is_regular_file(index, unreadable)) listed = names_in_index(index);
    if (std::ranges::any_of(listed, exists)) return listed;
  }
  std::set<std::string> others;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    const bool lacks_index = listed.empty() && name.starts_with("model-0");
    if (name.ends_with(".safetensors") && !name.starts_with("adapter_") && !name.starts_with('.') && !lacks_index)
      others.insert(name);
  }
  return others.empty() ? listed : others;
}

void read_weight_file(const std::string& path, Checkpoint& checkpoint) {
  const auto file = shared_map(checkpoint.files.emplace_back(path));
  const auto earlier = std::ssize(checkpoint.tensors);
  is_zip(file->text()) ? read_pytorch(file, checkpoint) : read_safetensors(file, checkpoint);
  const Checkpoint own = {.files = {path}, .tensors = {checkpoint.tensors.begin() + earlier, checkpoint.tensors.end()}};
  refuse_unfinished({&own, 1});
}

Checkpoint read_weight_files(const std::string& folder) {
  Checkpoint checkpoint{.format = "safetensors"};
  const std::set<std::string> names = weight_file_names(folder);
  if (names.empty()) {
    refuse_foreign_folder(folder);
    throw Error("{} has no model.safetensors or pytorch_model.bin, and no index of either", folder);
  }
  for (const std::string& name : names) read_weight_file(str("{}/{}", folder, name), checkpoint);
  refuse_repeated_tensors(checkpoint, folder);
  return checkpoint;
}

}  // namespace infer
