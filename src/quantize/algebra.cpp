#include "quantize/algebra.h"

#include <Eigen/Cholesky>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include "base/memory.h"

namespace infer {
namespace {

using cpu::kStripRows;

/// Of `a` at a time, so that they stay in the caches while all of `b` passes.
constexpr size_t kRowsInProduct = 512;
constexpr size_t kColumnsAtOnce = 1024;
/// Columns that are factored or solved at a time.
constexpr size_t kPanel = 128;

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

float largest_of(std::span<const float> values) {
  return Eigen::Map<const Eigen::ArrayXf>(values.data(), std::ssize(values)).maxCoeff();
}

float exponentiate(std::span<float> values, float peak, const cpu::Kernels& kernels) {
  constexpr float kNegligible = 2e-9F;
  // The kernels have the sigmoid s, and the exponential is s / (1 - s).
  for (float& value : values) value = std::max(value - peak, -30.0F);
  kernels.combine(
      {values.data(), false, cpu::Nonlinearity::sigmoid, 1, nullptr, nullptr, values.data(), values.size()});
  for (float& value : values) value = value > kNegligible ? value / (1 - value) : 0;
  return sum_of(values);
}

double sum_of(std::span<const float> values) {
  std::array<double, 8> sums{};  // apart, so that the loop is vectorized
  size_t first = 0;
  for (; first + sums.size() <= values.size(); first += sums.size()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += values[first + i];
  }
  return std::accumulate(values.begin() + first, values.end(), std::accumulate(sums.begin(), sums.end(), 0.0));
}

Matrix transposed(View source, std::span<const float> factors, const Machine& machine) {
  constexpr size_t kTile = 16;  // so that cache lines are used whole on both sides
  Matrix result(source.columns, source.rows);
  machine.for_each(divide_up(source.columns, 4 * kTile), [&](size_t task) {
    const size_t first = task * 4 * kTile;
    const size_t columns = std::min(4 * kTile, source.columns - first);
    float tile[4 * kTile][kTile];
    for (size_t top = 0; top < source.rows; top += kTile) {
      const size_t rows = std::min(kTile, source.rows - top);
      for (size_t i = 0; i < rows; ++i) {
        const float factor = factors.empty() ? 1 : factors[top + i];
        const float* row = &source(top + i, first);
        for (size_t j = 0; j < columns; ++j) tile[j][i] = row[j] * factor;
      }
      for (size_t j = 0; j < columns; ++j) {
        for (size_t i = 0; i < rows; ++i) result[first + j][top + i] = tile[j][i];
      }
    }
  });
  return result;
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
                 machine.pool.get());
    add_products(below, below, -1, all.rows_from(first + width, below.rows).columns_from(first + width, below.rows),
                 Part::lower, machine.kernels, machine.pool.get());
  }
  return true;
}

void divide_by_factors(Matrix& rows, const Matrix& lower, std::span<const float> diagonal, Machine& machine) {
  // A panel of columns is solved, and then taken out of those that are still to come.
  const auto solve_panel = [&](size_t first, bool is_transposed) {
    const size_t width = std::min(kPanel, lower.rows - first);
    const Strided<float> panel = rows.view().columns_from(first, width);
    Matrix corner(lower.view().rows_from(first, width).columns_from(first, width));
    const Eigen::MatrixXf inverse =
        as_eigen(corner.view()).triangularView<Eigen::UnitLower>().solve(Eigen::MatrixXf::Identity(width, width));
    const View by_columns = {inverse.data(), width, width, width};
    const Matrix before(panel);
    as_eigen(panel).setZero();
    const auto multiply = [&](View left, View right, float factor, Strided<float> sums) {
      add_products(left, right, factor, sums, Part::whole, machine.kernels, machine.pool.get());
    };
    multiply(before.view(), is_transposed ? by_columns.transposed() : by_columns, 1, panel);
    const size_t start = is_transposed ? first + width : 0;
    const size_t count = is_transposed ? lower.rows - start : first;
    if (count == 0) return;
    const View factors = is_transposed ? lower.view() : lower.view().transposed();
    multiply(panel, factors.rows_from(start, count).columns_from(first, width), -1,
             rows.view().columns_from(start, count));
  };
  const size_t panels = divide_up(lower.rows, kPanel);
  for (size_t panel = panels; panel-- > 0;) solve_panel(panel * kPanel, false);
  machine.for_each(rows.rows, [&](size_t row) {
    for (size_t i = 0; i < rows.columns; ++i) rows[row][i] /= diagonal[i];
  });
  for (size_t panel = 0; panel < panels; ++panel) solve_panel(panel * kPanel, true);
}

}  // namespace infer
