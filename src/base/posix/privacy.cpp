#include "base/privacy.h"

#include <sys/stat.h>
#include <unistd.h>

namespace infer {

bool is_ours(const Descriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_uid == geteuid();
}

bool is_private(const Descriptor& folder) {
  struct stat status {};
  return fstat(folder.get(), &status) == 0 && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

bool make_private_folder(const std::filesystem::path& path) { return mkdir(path.c_str(), S_IRWXU) == 0; }

bool make_private(const std::filesystem::path& folder) { return chmod(folder.c_str(), S_IRWXU) == 0; }

}  // namespace infer
