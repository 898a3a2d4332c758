// Checking calibration's products against plain sums.
#pragma once

#include <cmath>
#include <numeric>
#include <random>

#include "quantize/packed_operand.h"

namespace infer::test {

/// Their sizes run from 1e-8 to 1e8, which halves cannot hold.
inline Matrix rows_of_all_scales(size_t rows, size_t columns, unsigned seed) {
  std::mt19937 random(seed);
  Matrix matrix(rows, columns);
  for (size_t row = 0; row < rows; ++row) {
    const float scale = std::pow(10.0F, static_cast<float>(row % 17) - 8);
    for (size_t i = 0; i < columns; ++i) matrix[row][i] = std::normal_distribution<float>()(random) * scale;
  }
  return matrix;
}

/// The largest, as a share of what a product of two such rows typically is.
inline double factor_error(size_t left_rows, size_t right_rows, size_t columns, Machine& machine) {
  const Matrix left = rows_of_all_scales(left_rows, columns, 1);
  const Matrix right = rows_of_all_scales(right_rows, columns, 2);
  Matrix sums(left_rows, right_rows);
  PackedOperand(right.view(), machine).add_products(left.view(), sums.view());
  const auto dot = [&](const float* a, const float* b) { return std::inner_product(a, a + columns, b, 0.0); };
  double worst = 0;
  for (size_t i = 0; i < left_rows; ++i) {
    for (size_t j = 0; j < right_rows; ++j) {
      const double typical = std::sqrt(dot(left[i], left[i]) * dot(right[j], right[j]) / columns);
      const double error = std::abs(sums[i][j] - dot(left[i], right[j])) / typical;
      worst = error <= worst ? worst : error;
      if (std::isnan(error)) return error;
    }
  }
  return worst;
}

}  // namespace infer::test
