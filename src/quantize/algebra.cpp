#include "quantize/algebra.h"

#include <Eigen/Cholesky>

#include <algorithm>
#include <memory>

#include "base/memory.h"

namespace infer {
namespace {

using cpu::kStripRows;

/// Of `a` at a time, so that they stay in the caches while all of `b` passes.
constexpr size_t kRowsInProduct = 512;
constexpr size_t kColumnsAtOnce = 1024;

/// Copies up to kStripRows rows, with zeros in the rest of kStripRows × width.
void copy_strip(View source, size_t width, float* strip) {
  if (source.rows < kStripRows || source.columns < width) std::fill_n(strip, kStripRows * width, 0.0F);
  if (source.column_step == 1) {
    for (size_t row = 0; row < source.rows; ++row) std::copy_n(&source(row, 0), source.columns, strip + row * width);
    return;
  }
  constexpr size_t kTile = 16;  // so that cache lines are used whole on both sides
  for (size_t first = 0; first < source.columns; first += kTile) {
    const size_t end = std::min(source.columns, first + kTile);
    for (size_t row = 0; row < source.rows; ++row) {
      for (size_t column = first; column < end; ++column) strip[row * width + column] = source(row, column);
    }
  }
}

View strip_of(View matrix, size_t number) {
  return matrix.rows_from(number * kStripRows, std::min(kStripRows, matrix.rows - number * kStripRows));
}

using EigenView =
    Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>, 0, Eigen::OuterStride<>>;

EigenView as_eigen(Strided<float> view) {
  return {view.first, Eigen::Index(view.rows), Eigen::Index(view.columns), Eigen::OuterStride<>(view.row_step)};
}

}  // namespace

Matrix::Matrix(View source) : Matrix(source.rows, source.columns) {
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = 0; column < columns; ++column) (*this)[row][column] = source(row, column);
  }
}

void add_products(View a, View b, float factor, Strided<float> sums, Part part, const cpu::Kernels& kernels,
                  ThreadPool* pool) {
  const cpu::ProductKernel kernel = kernels.product(Encoding::f32);
  const size_t most_columns = round_up(std::min(a.columns, kColumnsAtOnce), cpu::kColumnStep);
  const size_t most_rows = std::min(a.rows, kRowsInProduct);
  const size_t own_floats = kStripRows * (most_columns + most_rows) + cpu::kScratchFloats;
  const size_t threads = pool == nullptr ? 1 : pool->size();
  const auto memory = std::make_unique_for_overwrite<float[]>(
      threads * own_floats + most_rows * kernel.prepared_bytes(most_columns) / sizeof(float) + 16);
  float* const aligned = memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % 64 / sizeof(float);
  auto* const prepared = reinterpret_cast<std::byte*>(aligned + threads * own_floats);
  const auto for_each_strip = [&](size_t rows, const auto& work) {
    const auto with_own = [&](size_t strip, size_t thread) { work(strip, aligned + thread * own_floats); };
    if (pool != nullptr) return pool->for_each(divide_up(rows, kStripRows), with_own);
    for (size_t strip = 0; strip * kStripRows < rows; ++strip) with_own(strip, 0);
  };

  for (size_t column = 0; column < a.columns; column += kColumnsAtOnce) {
    const size_t columns = std::min(kColumnsAtOnce, a.columns - column);
    const size_t width = round_up(columns, cpu::kColumnStep);
    for (size_t top = 0; top < a.rows; top += kRowsInProduct) {
      const View left = a.rows_from(top, std::min(kRowsInProduct, a.rows - top)).columns_from(column, columns);
      const View right = b.rows_from(0, part == Part::lower ? top + left.rows : b.rows).columns_from(column, columns);
      for_each_strip(left.rows, [&](size_t strip, float* own) {
        copy_strip(strip_of(left, strip), width, own);
        for (size_t row = 0; row < strip_of(left, strip).rows; ++row)
          kernel.prepare(own + row * width, width, strip * kStripRows + row, left.rows, prepared);
      });
      for_each_strip(right.rows, [&](size_t strip, float* own) {
        float* totals = own + kStripRows * most_columns;
        const View rows = strip_of(right, strip);
        copy_strip(rows, width, own);
        kernel.multiply(reinterpret_cast<std::byte*>(own), width, prepared, left.rows, totals,
                        totals + kStripRows * most_rows);
        for (size_t row = 0; row < left.rows; ++row) {
          float* out = &sums(top + row, strip * kStripRows);
          for (size_t i = 0; i < rows.rows; ++i) out[i] += factor * totals[row * kStripRows + i];
        }
      });
    }
  }
}

bool factor_cholesky(Matrix& matrix, Machine& machine) {
  constexpr size_t kPanel = 128;
  const Strided<float> all = matrix.view();
  for (size_t first = 0; first < all.rows; first += kPanel) {
    const size_t width = std::min(kPanel, all.rows - first);
    const Strided<float> panel = all.rows_from(first, all.rows - first).columns_from(first, width);
    const Eigen::LLT<Eigen::MatrixXf> corner(as_eigen(panel.rows_from(0, width)));
    if (corner.info() != Eigen::Success) return false;
    as_eigen(panel.rows_from(0, width)) = corner.matrixL();
    if (panel.rows == width) break;

    const Eigen::MatrixXf inverse = corner.matrixL().solve(Eigen::MatrixXf::Identity(width, width));
    const Strided<float> below = panel.rows_from(width, panel.rows - width);
    const Matrix before(below);
    as_eigen(below).setZero();
    add_products(before.view(), {inverse.data(), width, width, 1, width}, 1, below, Part::whole, machine.kernels,
                 &machine.pool);
    add_products(below, below, -1, all.rows_from(first + width, below.rows).columns_from(first + width, below.rows),
                 Part::lower, machine.kernels, &machine.pool);
  }
  return true;
}

}  // namespace infer
