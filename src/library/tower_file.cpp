#include "library/tower_file.h"

#include <filesystem>

#include "base/log.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "hub/projectors.h"

namespace infer {

namespace fs = std::filesystem;

std::string mmproj_name_for(const std::string& model) {
  const fs::path path = model;
  return (path.parent_path() /
          str("mmproj-{}.gguf", (path.extension() == ".gguf" ? path.stem() : path.filename()).string()))
      .string();
}

std::optional<std::string> mmproj_beside(const std::string& model) {
  if (std::error_code absent; fs::is_regular_file(mmproj_name_for(model), absent)) return mmproj_name_for(model);
  const fs::path path = fs::absolute(model);
  std::vector<fs::path> folders = {path.parent_path()};
  // A repository may have a folder for each quantization, and one mmproj file above them.
  if (contains(path.filename().string(), folders[0].filename().string())) folders.push_back(folders[0].parent_path());
  for (const fs::path& folder : folders) {
    std::vector<std::string> files;
    std::error_code unreadable;
    for (fs::directory_iterator entry(folder, unreadable), end; entry != end; entry.increment(unreadable))
      files.push_back(entry->path().generic_string());
    if (std::optional<std::string> best = hub::choose_projector(files, model)) return best;
  }
  return std::nullopt;
}

std::shared_ptr<const Tower> open_tower(Checkpoint& model, const std::string& mmproj) {
  std::optional<std::string> file = mmproj.empty() ? std::nullopt : std::optional(mmproj);
  if (!file && !model.tower && model.format == "gguf") file = mmproj_beside(model.files.front());
  try {
    if (!file) return model.tower ? std::make_shared<const Tower>(build_tower(*model.tower)) : nullptr;
    log::debug("the vision tower is {}", *file);
    auto tower = std::make_shared<const Tower>(build_tower(read_finished_gguf(*file)));
    model.watch.add(FileWatch(tower->checkpoint.files));
    return tower;
  } catch (const Error& error) {
    // The message may go to a server's clients, who are not shown its folders.
    const std::string name = file ? fs::path(*file).filename().string() : "its vision tower";
    model.tower_fault = str("{} cannot be used: {}", name, file ? replaced(error.what(), *file, name) : error.what());
    return nullptr;
  }
}

}  // namespace infer
