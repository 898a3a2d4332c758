#include "cache/cache_folder.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/privacy.h"

namespace infer {

namespace fs = std::filesystem;

bool CacheFolder::is_ours(const fs::path& path) const {
  constexpr size_t kDigits = 2 * sizeof(Digest);
  const std::string name = path.filename().string();
  return name.find_first_not_of("0123456789abcdef") == kDigits && name.find(extension_) == kDigits;
}

void CacheFolder::prepare() const {
  std::error_code failure;
  fs::create_directories(folder_.parent_path(), failure);
  if (!make_private_folder(folder_) && (errno != EEXIST || !status_of(folder_).exists()))
    throw Error("cannot make {}: {}", folder_.string(), last_system_error());
  const Descriptor folder(folder_, Descriptor::Access::folder);
  if (folder.status().kind != FileStatus::Kind::folder || !infer::is_ours(folder))
    throw Error("{} is not a folder of this user", folder_.string());
  if (is_private(folder)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (!is_ours(entry.path())) return;
  }
  if (!make_private(folder_)) throw Error("cannot make {} private: {}", folder_.string(), last_system_error());
}

std::vector<CacheFolder::File> CacheFolder::list() const {
  std::vector<File> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, absent)) {
    if (!is_ours(entry.path())) continue;
    std::error_code no_size;  // another process may have removed it
    const File file = {entry.path(), entry.file_size(no_size), entry.last_write_time(absent)};
    if (!no_size && !absent) files.push_back(file);
  }
  std::ranges::sort(files, {}, &File::used);
  return files;
}

uint64_t CacheFolder::room(uint64_t wanted, uint64_t taken) const {
  std::error_code unknown;
  const fs::space_info space = fs::space(folder_, unknown);
  return unknown ? wanted : std::min<uint64_t>(wanted, (taken + space.available) / 2);
}

}  // namespace infer
