#include "cache/cache_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace infer {

namespace fs = std::filesystem;

bool CacheFolder::is_ours(const fs::path& path) const {
  constexpr size_t kDigits = 2 * sizeof(Digest);
  const std::string name = path.filename();
  return name.find_first_not_of("0123456789abcdef") == kDigits && name.find(extension_) == kDigits;
}

void CacheFolder::prepare() const {
  std::error_code failure;
  fs::create_directories(folder_.parent_path(), failure);
  struct stat status {};
  if ((mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) || stat(folder_.c_str(), &status) != 0)
    throw Error("cannot make {}: {}", folder_.string(), last_system_error());
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
    throw Error("{} is not a folder of this user", folder_.string());
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) == 0) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (!is_ours(entry.path())) return;
  }
  if (chmod(folder_.c_str(), S_IRWXU) != 0)
    throw Error("cannot make {} private: {}", folder_.string(), last_system_error());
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
