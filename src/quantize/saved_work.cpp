#include "quantize/saved_work.h"

#include "base/error.h"
#include "base/log.h"
#include "formats/gguf.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

constexpr size_t kKeyDigits = 16;
constexpr std::string_view kSavedEnding = ".saved";

}  // namespace

std::vector<fs::path> saved_files(const fs::path& folder, std::string_view start) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    // A run that is killed may leave an OutputFile's temporary name.
    const bool is_cut_off = name.ends_with(".partial") && name.find(kSavedEnding) != std::string::npos;
    if (name.starts_with(start) && (name.ends_with(kSavedEnding) || is_cut_off) &&
        name.find_first_not_of("0123456789abcdef") == kKeyDigits)
      files.push_back(entry.path());
  }
  return files;
}

std::string SavedWork::path(std::string_view name) const {
  return (folder_ / str("{}-{}{}", hexadecimal(key_).substr(0, kKeyDigits), name, kSavedEnding)).string();
}

bool SavedWork::has(std::string_view name) const { return fs::exists(path(name)); }

void SavedWork::save(std::string_view name, std::vector<Tensor> tensors) const {
  write_gguf({.tensors = std::move(tensors)}, path(name));
}

Checkpoint SavedWork::load(std::string_view name) const {
  try {
    return read_gguf(path(name));
  } catch (const Error& fault) {
    log::debug("{}", fault.what());
    throw Error("the saved work {} cannot be read; delete its folder to start again", printable(path(name)));
  }
}

void SavedWork::remove(std::string_view name) const { fs::remove(path(name)); }

void SavedWork::remove_all() const {
  for (const fs::path& file : saved_files(folder_, hexadecimal(key_).substr(0, kKeyDigits))) fs::remove(file);
}

}  // namespace infer
