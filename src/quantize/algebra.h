// Dense algebra for calibration. Products run on the engine's kernels, and factoring on Eigen.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <span>
#include <vector>

#include "base/bulk_allocator.h"
#include "quantize/machine.h"

namespace infer {

template <class Float>
struct Strided {
  Float* first;
  size_t rows, columns;
  size_t row_step;
  size_t column_step = 1;

  Float& operator()(size_t row, size_t column) const { return first[row * row_step + column * column_step]; }
  Strided transposed() const { return {first, columns, rows, column_step, row_step}; }
  Strided rows_from(size_t row, size_t count) const {
    return {&(*this)(row, 0), count, columns, row_step, column_step};
  }
  Strided columns_from(size_t column, size_t count) const { return transposed().rows_from(column, count).transposed(); }
  operator Strided<const Float>() const { return {first, rows, columns, row_step, column_step}; }
};

using View = Strided<const float>;

/// Row after row; it starts as zeros.
struct Matrix {
  Matrix() = default;
  Matrix(size_t height, size_t width) : rows(height), columns(width), values(height * width) {}
  explicit Matrix(View source);

  float* operator[](size_t row) { return values.data() + row * columns; }
  const float* operator[](size_t row) const { return values.data() + row * columns; }
  Strided<float> view() { return {values.data(), rows, columns, columns}; }
  View view() const { return {values.data(), rows, columns, columns}; }

  size_t rows = 0;
  size_t columns = 0;
  std::vector<float, BulkAllocator<float>> values;
};

/// The largest magnitude, or NaN if there is one.
inline float peak_of(std::span<const float> values) {
  int32_t peak = 0;  // magnitudes have the order of their bits, and a loop over those is vectorized
  for (const float value : values) peak = std::max(peak, std::bit_cast<int32_t>(value) & INT32_MAX);
  return std::bit_cast<float>(peak);
}

double sum_of(std::span<const float> values);
float largest_of(std::span<const float> values);
/// Replaces each value by exp(value - peak), and gives their sum. What is negligible becomes zero, which keeps
/// subnormal numbers out of later products.
float exponentiate(std::span<float> values, float peak, const cpu::Kernels& kernels);

/// The transpose, with each of the source's rows multiplied by its factor, if there are any.
Matrix transposed(View source, std::span<const float> factors, const Machine& machine);

enum class Part {
  whole,
  lower,  ///< the triangle with the diagonal. Some of the rest is changed too
};

/// sums += factor · a · bᵀ. A row of `sums` is contiguous. Without a pool, it may be called from a pool's thread.
void add_products(View a, View b, float factor, Strided<float> sums, Part part, const cpu::Kernels& kernels,
                  ThreadPool* pool);

/// Replaces the lower triangle of a symmetric matrix, the only part read, by L with L Lᵀ equal to it. Gives false
/// unless it is positive definite.
bool factor_cholesky(Matrix& matrix, Machine& machine);

/// Replaces `rows` by rows · (Lᵀ D L)⁻¹. D is diagonal. L is `lower` below its diagonal, and has ones on it.
void divide_by_factors(Matrix& rows, const Matrix& lower, std::span<const float> diagonal, Machine& machine);

}  // namespace infer
