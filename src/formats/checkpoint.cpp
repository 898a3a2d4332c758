#include "formats/checkpoint.h"

#include <algorithm>
#include <filesystem>
#include <set>

namespace infer {

const Tensor* Checkpoint::find(std::string_view name) const {
  const auto found = std::ranges::find(tensors, name, &Tensor::name);
  return found == tensors.end() ? nullptr : &*found;
}

void Checkpoint::set_tower(const std::function<std::optional<Checkpoint>()>& read) {
  try {
    if (std::optional<Checkpoint> found = read()) tower = std::make_shared<const Checkpoint>(std::move(*found));
  } catch (const Error& error) {
    tower_fault = error.what();
  }
}

uint64_t Checkpoint::parameters() const {
  uint64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.weights();
  return count;
}

uint64_t Checkpoint::tensor_bytes() const {
  uint64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.packed_bytes();
  return count;
}

Error damaged_file(const std::string& path, std::string_view what) {
  return Error("{} is damaged: {}; download it again", path, what);
}

void refuse_outside(const std::string& path, std::string_view named, std::string_view what) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::absolute(path).parent_path();
  const auto is_below = [&](const fs::path& top) {
    std::error_code unreadable;
    const fs::path within = fs::weakly_canonical(folder / named, unreadable).lexically_relative(top);
    return !within.empty() && *within.begin() != "..";
  };
  const fs::path given(named);
  if (!given.has_root_name() && is_below(fs::canonical(folder)))
    return;  // Windows would log on to a host that it names
  if (!given.has_root_path() && std::count(given.begin(), given.end(), "..") == 0 &&
      is_below(fs::canonical(path).parent_path()))
    return;
  throw Error("{} is refused: its {} {} lies outside its folder", path, what, quote(named));
}

void refuse_repeated_tensors(const Checkpoint& checkpoint, const std::string& path) {
  std::set<std::string_view> names;
  for (const Tensor& tensor : checkpoint.tensors) {
    if (!names.insert(tensor.name).second) throw damaged_file(path, str("it has two of {}", quote(tensor.name)));
  }
}

}  // namespace infer
