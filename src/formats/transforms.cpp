#include "formats/transforms.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "base/files.h"
#include "kernels/blocks/blocks.h"

namespace infer {
namespace {

template <size_t ElementBytes>
void read_columns(const Tensor& matrix, size_t first, size_t count, std::byte* out) {
  constexpr size_t kTile = 16;  // source rows at a time, so that their cache lines are used whole
  const size_t rows = matrix.rows();
  const size_t columns = matrix.columns();
  for (size_t top = 0; top < rows; top += kTile) {
    for (size_t column = 0; column < count; ++column) {
      for (size_t row = top; row < std::min(rows, top + kTile); ++row) {
        std::memcpy(out + (column * rows + row) * ElementBytes,
                    matrix.view.get() + (row * columns + first + column) * ElementBytes, ElementBytes);
      }
    }
  }
}

float unchanged(float weight) { return weight; }

/// So that a tensor stays cheap to copy.
auto shared(std::vector<size_t> order) { return std::make_shared<const std::vector<size_t>>(std::move(order)); }

void require_axes(const Tensor& tensor, size_t axes) {
  if (tensor.shape.size() != axes) throw Error("tensor {} should have {} axes", quote(tensor.name), axes);
}

void require_within(const Tensor& tensor, const std::vector<size_t>& order, size_t size) {
  if (order.empty() || std::ranges::max(order) >= size)
    throw Error("tensor {} is too small for the model's sizes", quote(tensor.name));
}

bool have_same_parts(const Tensor& a, const Tensor& b) {
  return a.parts && b.parts && std::ranges::equal(*a.parts, *b.parts, [](const Tensor::Part& x, const Tensor::Part& y) {
           return x.columns == y.columns && x.factors == y.factors;
         });
}

/// The matrix whose parts are those after `change`.
Tensor for_each_part(const Tensor& matrix, const auto& change) {
  std::vector<Tensor::Part> parts = *matrix.parts;
  for (Tensor::Part& part : parts) change(part);
  Tensor result = Tensor::of_parts(std::move(parts));
  result.name = matrix.name;
  return result;
}

/// The same order for blocks of this size, if it moves them whole.
std::optional<std::vector<size_t>> order_of_blocks(const std::vector<size_t>& order, size_t size) {
  std::vector<size_t> blocks;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i % size == 0) blocks.push_back(order[i] / size);
    if (order[i] != blocks.back() * size + i % size) return std::nullopt;
  }
  return order.size() % size == 0 ? std::optional(std::move(blocks)) : std::nullopt;
}

/// Writes GGUF's block for codes that have neighbours in a byte, and gives its end.
std::byte* write_mxfp4_block(std::byte exponent, const std::byte* pairs, std::byte* out) {
  constexpr size_t kHalf = blocks::MXFP4::kWeights / 2;
  const auto code = [pairs](size_t i) { return static_cast<uint8_t>(pairs[i / 2]) >> i % 2 * 4 & 15; };
  blocks::MXFP4 block{static_cast<uint8_t>(exponent)};
  for (size_t i = 0; i < kHalf; ++i) block.nibbles[i] = code(i) | code(i + kHalf) << 4;
  return std::copy_n(reinterpret_cast<const std::byte*>(&block), sizeof block, out);
}

}  // namespace

Tensor slice_rows(const Tensor& matrix, size_t first, size_t count) {
  if (matrix.parts)
    return for_each_part(matrix, [&](Tensor::Part& part) { part.weights = slice_rows(part.weights, first, count); });
  Tensor part{matrix.name, {count, matrix.columns()}, matrix.encoding};
  if (matrix.view) {
    part.view = {matrix.view, matrix.view.get() + first * matrix.row_bytes()};
  } else {
    part.reader = [matrix, first](size_t row, size_t rows, std::byte* out) { matrix.reader(first + row, rows, out); };
  }
  return part;
}

Tensor slice_columns(const Tensor& matrix, size_t first, size_t count) {
  const EncodingInfo& stored = info(matrix.encoding);
  if (first % stored.block_weights != 0 || count % stored.block_weights != 0 || stored.table_bytes != 0)
    return slice_columns(with_each_weight(matrix, unchanged), first, count);
  return {matrix.name,
          {matrix.rows(), count},
          matrix.encoding,
          nullptr,
          [=, &stored](size_t top, size_t rows, std::byte* out) {
            for (size_t row = top; row < top + rows; ++row) {
              const Tensor whole = matrix.view ? Tensor() : slice_rows(matrix, row, 1).in_memory();
              const std::byte* start = matrix.view ? matrix.view.get() + row * matrix.row_bytes() : whole.view.get();
              out = std::copy_n(start + stored.bytes(first), stored.bytes(count), out);
            }
          }};
}

Tensor joined_rows(std::vector<Tensor> matrices) {
  if (matrices.size() == 1) return matrices[0];
  if (std::ranges::all_of(matrices, [&](const Tensor& each) { return have_same_parts(each, matrices[0]); })) {
    size_t number = 0;
    return for_each_part(matrices[0], [&](Tensor::Part& part) {
      std::vector<Tensor> weights;
      weights.reserve(matrices.size());
      for (const Tensor& each : matrices) weights.push_back((*each.parts)[number].weights);
      part.weights = joined_rows(std::move(weights));
      ++number;
    });
  }
  const bool are_alike =
      std::ranges::all_of(matrices, [&](const Tensor& each) { return each.encoding == matrices[0].encoding; });
  std::vector<size_t> starts = {0};
  for (Tensor& each : matrices) {
    if (each.shape != Shape{each.rows(), matrices[0].columns()})
      throw Error("tensor {} is not as wide as {}", quote(each.name), quote(matrices[0].name));
    if (!are_alike) each = with_each_weight(each, unchanged);
    starts.push_back(starts.back() + each.rows());
  }
  Tensor result{matrices[0].name, {starts.back(), matrices[0].columns()}, matrices[0].encoding};
  result.reader = [all = std::make_shared<const std::vector<Tensor>>(std::move(matrices)),
                   starts = shared(std::move(starts))](size_t first, size_t count, std::byte* out) {
    for (size_t i = std::ranges::upper_bound(*starts, first) - starts->begin() - 1; count > 0; ++i) {
      const size_t taken = std::min(count, (*starts)[i + 1] - first);
      (*all)[i].read_rows(first - (*starts)[i], taken, out);
      out += taken * (*all)[i].row_bytes();
      first += taken;
      count -= taken;
    }
  };
  return result;
}

Tensor joined_columns(const Tensor& left, const Tensor& right) {
  if (left.rows() != right.rows()) throw Error("tensor {} is not as high as {}", quote(right.name), quote(left.name));
  if (left.parts && right.parts) {
    std::vector<Tensor::Part> parts = *left.parts;
    for (Tensor::Part part : *right.parts) {
      for (uint32_t& column : part.columns) column += left.columns();
      parts.push_back(std::move(part));
    }
    return Tensor::of_parts(std::move(parts));
  }
  if (left.encoding != right.encoding || info(left.encoding).table_bytes != 0)
    return joined_columns(with_each_weight(left, unchanged), with_each_weight(right, unchanged));
  return {left.name,
          {left.rows(), left.columns() + right.columns()},
          left.encoding,
          nullptr,
          [left, right](size_t first, size_t count, std::byte* out) {
            for (size_t row = first; row < first + count; ++row, out += left.row_bytes() + right.row_bytes()) {
              left.read_rows(row, 1, out);
              right.read_rows(row, 1, out + left.row_bytes());
            }
          }};
}

Tensor matrix_at(const Tensor& stack, size_t number) {
  if (!stack.items) return slice_rows(stack, number * stack.shape[1], stack.shape[1]);
  Tensor item = (*stack.items)[number];
  item.name = stack.name;
  return item;
}

Tensor for_each_matrix(const Tensor& stack, const std::function<Tensor(const Tensor&)>& change) {
  require_axes(stack, 3);
  std::vector<Tensor> matrices;
  matrices.reserve(stack.shape[0]);
  for (size_t number = 0; number < stack.shape[0]; ++number) matrices.push_back(change(matrix_at(stack, number)));
  return Tensor::stacked(std::move(matrices));
}

Tensor transposed(const Tensor& matrix) {
  require_axes(matrix, 2);
  if (!info(matrix.encoding).is_float()) return transposed(with_each_weight(matrix, unchanged));
  const auto read = matrix.encoding == Encoding::f32 ? read_columns<4> : read_columns<2>;
  return {matrix.name,
          {matrix.shape[1], matrix.shape[0]},
          matrix.encoding,
          nullptr,
          [matrix, read](size_t first, size_t count, std::byte* out) { read(matrix.in_memory(), first, count, out); }};
}

Tensor reshaped(const Tensor& tensor, Shape shape) {
  if (!info(tensor.encoding).is_float()) return reshaped(with_each_weight(tensor, unchanged), std::move(shape));
  Tensor result{tensor.name, std::move(shape), tensor.encoding, tensor.in_memory().view};
  if (result.weights() != tensor.weights())
    throw Error("tensor {} is {}, but should be {}", quote(tensor.name), join(tensor.shape, " x "),
                join(result.shape, " x "));
  return result;
}

Tensor as_matrix(const Tensor& tensor) {
  const size_t rows = tensor.shape.empty() ? 1 : tensor.shape[0];
  return reshaped(tensor, {rows, tensor.weights() / rows});
}

std::vector<int64_t> integers_of(const Tensor& tensor) {
  const auto read_as = [&]<class Integer>(std::vector<Integer> all) {
    all.resize(tensor.weights());
    tensor.read_rows(0, tensor.rows(), reinterpret_cast<std::byte*>(all.data()));
    return std::vector<int64_t>(all.begin(), all.end());
  };
  if (tensor.weights() == 0 || (tensor.encoding != Encoding::i32 && tensor.encoding != Encoding::i64))
    throw Error("tensor {} should hold integers", quote(tensor.name));
  return tensor.encoding == Encoding::i32 ? read_as(std::vector<int32_t>()) : read_as(std::vector<int64_t>());
}

Tensor as_i32(const Tensor& tensor) {
  const auto narrow = std::make_shared<std::vector<int32_t>>();
  for (const int64_t each : integers_of(tensor))
    narrow->push_back(static_cast<int32_t>(std::clamp<int64_t>(each, INT32_MIN, INT32_MAX)));
  return {tensor.name, tensor.shape, Encoding::i32, {narrow, reinterpret_cast<const std::byte*>(narrow->data())}};
}

Tensor with_each_weight(const Tensor& tensor, float (*change)(float)) {
  return {tensor.name, tensor.shape, Encoding::f32, nullptr, [=](size_t first, size_t count, std::byte* out) {
            std::vector<float> weights = tensor.decode_rows(first, count);
            std::ranges::transform(weights, weights.begin(), change);
            std::memcpy(out, weights.data(), weights.size() * sizeof(float));
          }};
}

std::vector<size_t> every_other(size_t first, size_t size) {
  std::vector<size_t> places;
  for (size_t place = first; place < size; place += 2) places.push_back(place);
  return places;
}

Tensor picked_rows(const Tensor& matrix, std::vector<size_t> order) {
  require_axes(matrix, 2);
  require_within(matrix, order, matrix.rows());
  if (matrix.parts)
    return for_each_part(matrix, [&](Tensor::Part& part) { part.weights = picked_rows(part.weights, order); });
  Tensor result{matrix.name, {order.size(), matrix.columns()}, matrix.encoding};
  result.reader = [matrix, order = shared(std::move(order))](size_t first, size_t count, std::byte* out) {
    for (size_t i = 0; i < count; ++i) matrix.read_rows((*order)[first + i], 1, out + i * matrix.row_bytes());
  };
  return result;
}

Tensor picked_columns(const Tensor& tensor, std::vector<size_t> order) {
  require_within(tensor, order, tensor.shape.empty() ? 0 : tensor.columns());
  std::vector<uint32_t> places(tensor.parts ? tensor.columns() : 0, UINT32_MAX);
  for (size_t i = 0; i < order.size() && tensor.parts; ++i) places[order[i]] = i;
  if (order.size() == places.size() && std::ranges::count(places, UINT32_MAX) == 0) {
    return for_each_part(tensor, [&](Tensor::Part& part) {
      for (uint32_t& column : part.columns) column = places[column];
    });
  }
  auto blocks = order_of_blocks(order, info(tensor.encoding).block_weights);
  if (!blocks || info(tensor.encoding).table_bytes != 0)
    return picked_columns(with_each_weight(tensor, unchanged), std::move(order));
  Tensor result{tensor.name, tensor.shape, tensor.encoding};
  result.shape.back() = order.size();
  result.reader = [tensor, order = shared(*std::move(blocks))](size_t first, size_t count, std::byte* out) {
    const size_t size = info(tensor.encoding).block_bytes;
    std::vector<std::byte> whole(tensor.row_bytes());
    for (size_t row = first; row < first + count; ++row) {
      tensor.read_rows(row, 1, whole.data());
      for (const size_t column : *order) out = std::copy_n(&whole[column * size], size, out);
    }
  };
  return result;
}

Tensor reordered(const Tensor& tensor, std::vector<size_t> order) {
  if (tensor.shape.empty() || tensor.shape[0] != order.size())
    throw Error("tensor {} should have {} rows", quote(tensor.name), order.size());
  if (std::ranges::is_sorted(order)) return tensor;
  return tensor.shape.size() == 1 ? picked_columns(tensor, std::move(order)) : picked_rows(tensor, std::move(order));
}

Tensor interleave_halves(const Tensor& tensor, size_t heads) {
  if (tensor.shape.empty() || tensor.shape.size() > 2 || tensor.shape[0] % (2 * heads) != 0) {
    throw Error("tensor {} does not divide into {} heads of even size", quote(tensor.name), heads);
  }
  const size_t head_size = tensor.shape[0] / heads;
  std::vector<size_t> order(tensor.shape[0]);
  for (size_t item = 0; item < order.size(); ++item) {
    const size_t place = item % head_size;
    order[item] = item - place + place / 2 + place % 2 * head_size / 2;
  }
  return reordered(tensor, std::move(order));
}

Tensor forgetting(Tensor tensor, std::vector<Tensor> sources) {
  tensor.reader = [read = std::move(tensor.reader), rows = tensor.rows(),
                   views = std::make_shared<const std::vector<Tensor>>(std::move(sources))](size_t first, size_t count,
                                                                                            std::byte* out) {
    read(first, count, out);
    if (first + count < rows) return;
    for (const Tensor& source : *views) forget_pages(source.view, source.bytes());
  };
  return tensor;
}

Tensor mxfp4_of(const Tensor& codes, const Tensor& exponents) {
  using Block = blocks::MXFP4;
  constexpr size_t kHalf = Block::kWeights / 2;
  Shape shape = exponents.shape;
  shape.push_back(kHalf);
  if (!codes.view || !exponents.view || codes.shape != shape || shape.size() < 3 || codes.weights() == 0 ||
      codes.bytes() != codes.weights() || exponents.bytes() != exponents.weights()) {
    throw Error("tensors {} and {} are not MXFP4 blocks and their scales", quote(codes.name), quote(exponents.name));
  }
  shape.pop_back();
  shape.back() *= Block::kWeights;
  return {codes.name, shape, Encoding::mxfp4, nullptr, [=](size_t first, size_t count, std::byte* out) {
            for (size_t b = first * exponents.columns(); b < (first + count) * exponents.columns(); ++b)
              out = write_mxfp4_block(exponents.view.get()[b], codes.view.get() + b * kHalf, out);
          }};
}

Tensor mxfp4_of(const Tensor& stored) {
  return {stored.name, stored.shape, Encoding::mxfp4, nullptr, [=](size_t first, size_t count, std::byte* out) {
            const std::byte* end = stored.view.get() + (first + count) * stored.row_bytes();
            for (const std::byte* block = stored.view.get() + first * stored.row_bytes(); block < end;
                 block += info(Encoding::mxfp4).block_bytes)
              out = write_mxfp4_block(block[0], block + 1, out);
          }};
}

}  // namespace infer
