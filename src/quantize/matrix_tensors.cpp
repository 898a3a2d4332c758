#include "quantize/matrix_tensors.h"

#include "base/error.h"
#include "base/files.h"
#include "quantize/encode.h"

namespace infer {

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
  if (tensor.view && info(tensor.encoding).table_bytes == 0) {
    decode(tensor.encoding, tensor.view.get(), matrix.values);
    forget_pages(tensor.view, tensor.bytes());
  } else {
    std::ranges::copy(tensor.decode_all(), matrix.values.begin());
  }
  return matrix;
}

}  // namespace infer
