// A named array of weights, as a lazy source of rows.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/blocks/encoding.h"

namespace infer {

/// Sizes, outermost first as PyTorch gives them: a matrix is {outputs, inputs}.
using Shape = std::vector<size_t>;

/// Either a view of mapped bytes, or rows that are computed when read. Cheap to copy; keeps its source alive.
struct Tensor {
  /// Writes `count` whole rows, starting at row `first`.
  using RowReader = std::function<void(size_t first, size_t count, std::byte* out)>;

  struct Part;

  std::string name;
  Shape shape;
  Encoding encoding = Encoding::f32;
  std::shared_ptr<const std::byte> view;  ///< all rows, if they lie ready in memory
  RowReader reader;                       ///< otherwise
  /// With a reader, the items of the outermost axis, if they are tensors of their own.
  std::shared_ptr<const std::vector<Tensor>> items;
  /// With a reader of F32, the same matrix as it is packed, with its columns moved or scaled. Products use these.
  std::shared_ptr<const std::vector<Part>> parts;

  size_t columns() const { return shape.empty() ? 1 : shape.back(); }
  size_t rows() const;
  size_t weights() const { return rows() * columns(); }
  size_t row_bytes() const { return info(encoding).bytes(columns()); }
  size_t bytes() const { return rows() * row_bytes(); }
  /// Of its parts, if it has them.
  size_t packed_bytes() const;

  void read_rows(size_t first, size_t count, std::byte* out) const;
  /// The same rows as floats.
  std::vector<float> decode_rows(size_t first, size_t count) const;
  std::vector<float> decode_all() const { return decode_rows(0, rows()); }

  /// This tensor as a view, computing its rows into memory if it is not one.
  Tensor in_memory() const;

  static Tensor of_floats(std::string name, Shape shape, std::vector<float> values);
  /// Matrices of one shape and encoding, along a new outermost axis. It is a view if they lie one after the other.
  static Tensor stacked(std::vector<Tensor> matrices);

  /// The matrix of these parts, which have each column once.
  static Tensor of_parts(std::vector<Part> parts);
};

struct Tensor::Part {
  Tensor weights;
  std::vector<uint32_t> columns;  ///< of the whole matrix, for each of its own
  std::vector<float> factors;     ///< none, or what each of its own is multiplied by
};

}  // namespace infer
