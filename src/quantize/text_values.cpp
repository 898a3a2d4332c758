#include "quantize/text_values.h"

#include "base/format.h"
#include "quantize/matrix_tensors.h"

namespace infer {

void save_values(const SavedWork& saved, std::string_view name, const TextValues& values, Encoding encoding,
                 std::optional<Value> only) {
  std::vector<Tensor> tensors;
  for (size_t b = 0; b < values.size(); ++b) {
    for (const auto& [value, rows] : values[b]) {
      if (!only || value == *only) tensors.push_back(tensor_over(str("{}.{}", b, index(value)), rows.view(), encoding));
    }
  }
  saved.save(name, std::move(tensors));
}

void load_values(const SavedWork& saved, std::string_view name, TextValues& values) {
  for (const Tensor& tensor : saved.load(name).tensors) {
    size_t dot = 0;
    BatchValues& batch = values.at(std::stoul(tensor.name, &dot));
    batch[Value{std::stoul(tensor.name.substr(dot + 1))}] = matrix_from(tensor);
  }
}

}  // namespace infer
