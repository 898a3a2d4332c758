#include "kernels/blocks/tensor.h"

#include <algorithm>
#include <cstring>

namespace infer {

size_t Tensor::rows() const {
  size_t count = 1;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) count *= shape[axis];
  return count;
}

size_t Tensor::packed_bytes() const {
  if (!parts) return bytes();
  size_t sum = 0;
  for (const Part& part : *parts) sum += part.weights.bytes();
  return sum;
}

void Tensor::read_rows(size_t first, size_t count, std::byte* out) const {
  if (view) {
    std::copy_n(view.get() + first * row_bytes(), count * row_bytes(), out);
  } else {
    reader(first, count, out);
  }
}

std::vector<float> Tensor::decode_rows(size_t first, size_t count) const {
  std::vector<std::byte> stored(count * row_bytes());
  read_rows(first, count, stored.data());
  std::vector<float> values(count * columns());
  const size_t rows_at_once = info(encoding).table_bytes == 0 ? count : 1;
  for (size_t row = 0; row < count; row += rows_at_once)
    decode(encoding, stored.data() + row * row_bytes(), {values.data() + row * columns(), rows_at_once * columns()});
  return values;
}

Tensor Tensor::in_memory() const {
  if (view) return *this;
  const auto stored = std::make_shared<std::vector<std::byte>>(bytes());
  reader(0, rows(), stored->data());
  return {name, shape, encoding, {stored, stored->data()}};
}

Tensor Tensor::of_floats(std::string name, Shape shape, std::vector<float> values) {
  const auto stored = std::make_shared<std::vector<float>>(std::move(values));
  return {std::move(name), std::move(shape), Encoding::f32, {stored, reinterpret_cast<std::byte*>(stored->data())}};
}

Tensor Tensor::stacked(std::vector<Tensor> matrices) {
  const auto items = std::make_shared<const std::vector<Tensor>>(std::move(matrices));
  const Tensor& front = items->front();
  Tensor stack{front.name, {items->size(), front.rows(), front.columns()}, front.encoding};
  const auto is_apart = [](const Tensor& a, const Tensor& b) {
    return !a.view || a.view.get() + a.bytes() != b.view.get();
  };
  if (front.view && std::ranges::adjacent_find(*items, is_apart) == items->end()) {
    stack.view = {items, front.view.get()};
    return stack;
  }
  stack.items = items;
  stack.reader = [items, rows = front.rows()](size_t first, size_t count, std::byte* out) {
    for (size_t row = first, some = 0; row < first + count; row += some) {
      const Tensor& item = (*items)[row / rows];
      some = std::min(rows - row % rows, first + count - row);
      item.read_rows(row % rows, some, out + (row - first) * item.row_bytes());
    }
  };
  return stack;
}

Tensor Tensor::of_parts(std::vector<Part> parts) {
  Tensor whole{parts[0].weights.name, {parts[0].weights.rows(), 0}};
  for (const Part& part : parts) whole.shape[1] += part.columns.size();
  whole.parts = std::make_shared<const std::vector<Part>>(std::move(parts));
  whole.reader = [all = whole.parts, width = whole.columns()](size_t first, size_t count, std::byte* out) {
    for (const Part& part : *all) {
      const std::vector<float> weights = part.weights.decode_rows(first, count);
      const float* next = weights.data();
      for (size_t row = 0; row < count; ++row) {
        for (size_t i = 0; i < part.columns.size(); ++i) {
          const float weight = *next++ * (part.factors.empty() ? 1 : part.factors[i]);
          std::memcpy(out + (row * width + part.columns[i]) * sizeof weight, &weight, sizeof weight);
        }
      }
    }
  };
  return whole;
}

}  // namespace infer
