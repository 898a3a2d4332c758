#include "quantize/work_folder.h"

#include "base/error.h"
#include "quantize/saved_work.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

fs::path made_folder(const std::string& path) {
  std::error_code fault;
  fs::create_directories(path, fault);
  if (fault) throw Error("cannot make the folder {}: {}", printable(path), fault.message());
  return path;
}

}  // namespace

WorkFolder::WorkFolder(const std::optional<std::string>& path, bool is_named)
    : path_(path ? made_folder(*path) : temporary_.emplace().path()),
      lock_(open_folder(path_.string())),
      is_named_(is_named) {
  if (!lock_.try_lock()) throw Error("another run is working in {}; wait for it to end", printable(path_.string()));
}

WorkFolder::~WorkFolder() {
  std::error_code not_empty;
  if (!is_named_ && !fs::is_symlink(path_, not_empty)) fs::remove(path_, not_empty);
}

uint64_t WorkFolder::bytes() const {
  uint64_t total = 0;
  for (const fs::path& file : saved_files(path_)) total += fs::file_size(file);
  return total;
}

void WorkFolder::clear() const {
  for (const fs::path& file : saved_files(path_)) fs::remove(file);
}

}  // namespace infer
