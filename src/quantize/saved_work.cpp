#include "quantize/saved_work.h"

#include "base/error.h"
#include "formats/gguf.h"
#include "quantize/encode.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

constexpr size_t kKeyDigits = 16;
constexpr std::string_view kSavedEnding = ".saved";

std::vector<fs::path> saved_files(const fs::path& folder, std::string_view start) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(start) && name.ends_with(kSavedEnding) &&
        name.find_first_not_of("0123456789abcdef") == kKeyDigits)
      files.push_back(entry.path());
  }
  return files;
}

fs::path made_folder(const std::string& path) {
  std::error_code fault;
  fs::create_directory(path, fault);
  if (fault) throw Error("cannot make the folder {}: {}", printable(path), fault.message());
  return path;
}

}  // namespace

std::string SavedWork::path(std::string_view name) const {
  return folder_ / str("{}-{}{}", hexadecimal(key_).substr(0, kKeyDigits), name, kSavedEnding);
}

bool SavedWork::has(std::string_view name) const { return fs::exists(path(name)); }

void SavedWork::save(std::string_view name, std::vector<Tensor> tensors) const {
  write_gguf({.tensors = std::move(tensors)}, path(name));
}

Checkpoint SavedWork::load(std::string_view name) const { return read_gguf(path(name)); }

void SavedWork::remove(std::string_view name) const { fs::remove(path(name)); }

void SavedWork::remove_all() const {
  for (const fs::path& file : saved_files(folder_, hexadecimal(key_).substr(0, kKeyDigits))) fs::remove(file);
}

WorkFolder::WorkFolder(const std::optional<std::string>& path, bool is_named)
    : path_(path ? made_folder(*path) : temporary_.emplace().path()), lock_(open_folder(path_)), is_named_(is_named) {
  if (!try_lock(lock_)) throw Error("another run is working in {}; wait for it to end", printable(path_.string()));
}

WorkFolder::~WorkFolder() {
  std::error_code not_empty;
  if (!is_named_ && !fs::is_symlink(path_, not_empty)) fs::remove(path_, not_empty);
}

uint64_t WorkFolder::bytes() const {
  uint64_t total = 0;
  for (const fs::path& file : saved_files(path_, "")) total += fs::file_size(file);
  return total;
}

void WorkFolder::clear() const {
  for (const fs::path& file : saved_files(path_, "")) fs::remove(file);
}

Tensor tensor_over(std::string name, View values, Encoding encoding) {
  Tensor tensor{std::move(name), {values.rows, values.columns}, encoding};
  tensor.reader = [values, encoding](size_t first, size_t count, std::byte* out) {
    for (size_t row = first; row < first + count; ++row, out += info(encoding).bytes(values.columns)) {
      if (!encode(encoding, {&values(row, 0), values.columns}, out))
        throw Error("the model's activations are not finite; its weights are damaged");
    }
  };
  return tensor;
}

Tensor tensor_over(std::string name, std::span<const float> values) {
  return tensor_over(std::move(name), View{values.data(), 1, values.size(), values.size()});
}

Matrix matrix_from(const Tensor& tensor) {
  Matrix matrix(tensor.rows(), tensor.columns());
  if (tensor.view) {
    decode(tensor.encoding, tensor.view.get(), matrix.values);
    forget_pages(tensor.view, tensor.bytes());
  } else {
    std::ranges::copy(tensor.decode_all(), matrix.values.begin());
  }
  return matrix;
}

}  // namespace infer
