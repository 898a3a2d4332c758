#include "formats/checkpoint.h"

#include <set>

namespace infer {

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

void refuse_repeated_tensors(const Checkpoint& checkpoint, const std::string& path) {
  std::set<std::string_view> names;
  for (const Tensor& tensor : checkpoint.tensors) {
    if (!names.insert(tensor.name).second) throw Error("{} is damaged: it has two of {}", path, quote(tensor.name));
  }
}

}  // namespace infer
