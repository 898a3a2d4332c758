#include "tests/support/models.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace infer::test {

const Tensor& tensor(const Checkpoint& checkpoint, std::string_view name) {
  for (const Tensor& each : checkpoint.tensors) {
    if (each.name == name) return each;
  }
  throw std::out_of_range(str("no tensor {}", name));
}

Tensor& tensor(Checkpoint& checkpoint, std::string_view name) {
  return const_cast<Tensor&>(tensor(std::as_const(checkpoint), name));
}

std::string changed_model(const Scratch& scratch, const std::string& family, std::string_view changes,
                          const std::string& file) {
  using std::filesystem::copy_options;
  const std::string name = std::filesystem::path(family).filename();
  std::filesystem::copy(fixture("models/" + family), scratch / name,
                        copy_options::overwrite_existing | copy_options::recursive);
  Json content = read_json(scratch / name + "/" + file);
  content.merge_patch(parse_json(changes, "the changes"));
  scratch.write(name + "/" + file, dump_json(content));
  return scratch / name;
}

float largest_difference(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) return INFINITY;
  float largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    largest = std::isnan(a[i] - b[i]) ? INFINITY : std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

}  // namespace infer::test
