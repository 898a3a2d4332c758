#include "quantize/rounder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/memory.h"
#include "formats/transforms.h"
#include "quantize/encode.h"

namespace infer {
namespace {

using cpu::kRoundingRows;

/// Least squares alone shrink the large weights. A little emphasis on them lowers the KL divergence.
constexpr float kEmphasis = 0.2F;
/// The least importance, as a share of the mean: an input that the text never used may be used by another.
constexpr float kLeastImportance = 1e-4F;

/// The rows of a step are rounded side by side, so they cannot make up for each other.
constexpr size_t kStepsInBand = 16;

double normalize(std::vector<float>& values) {
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / values.size();
  for (float& value : values) value = mean > 0 ? static_cast<float>(value / mean) : 1;
  return mean;
}

/// Sorts the runs of sizes[0] by the sums of their weights, then the same within each.
void sort_runs(std::span<uint32_t> order, std::span<const size_t> sizes, const std::vector<float>& weights) {
  if (sizes.empty()) return;
  std::vector<std::pair<float, size_t>> runs;
  for (size_t first = 0; first < order.size(); first += sizes[0]) {
    float sum = 0;
    for (const uint32_t column : order.subspan(first, sizes[0])) sum += weights[column];
    runs.emplace_back(-sum, first);
  }
  std::ranges::sort(runs);
  const std::vector<uint32_t> before(order.begin(), order.end());
  for (size_t run = 0; run < runs.size(); ++run) {
    std::copy_n(&before[runs[run].second], sizes[0], &order[run * sizes[0]]);
    sort_runs(order.subspan(run * sizes[0], sizes[0]), sizes.subspan(1), weights);
  }
}

/// One thread's memory for kRoundingRows rows.
class Strip {
 public:
  explicit Strip(size_t columns)
      : columns_(columns),
        weights_(kRoundingRows * columns),
        scratch_(kRoundingRows * columns * sizeof(float)),
        levels_(kRoundingRows * columns),
        groups_(kRoundingRows * columns / 16),
        row_(columns),
        row_levels_(columns),
        row_groups_(columns / 16) {}

  /// False if a weight is not finite.
  bool load(size_t row, Encoding encoding, const std::byte* bytes, const Loss& loss) {
    const std::span<float> weights(&weights_[row * columns_], columns_);
    decode(encoding, bytes, loss.order.empty() ? weights : row_);
    for (size_t i = 0; i < loss.order.size(); ++i) weights[i] = row_[loss.order[i]];
    int wild = 0;
    for (const float weight : weights) wild |= std::abs(weight) < 1e12F ? 0 : 1;
    return wild == 0;
  }

  /// Gives each row's loss.
  std::array<float, kRoundingRows> round(const Writable& target, const Loss& loss, const cpu::Kernels& kernels) {
    std::array<float, kRoundingRows> losses{};
    const bool has_feedback = loss.feedback.rows > 0;
    const float emphasis = has_feedback ? 0 : kEmphasis;
    kernels.round({target.grid, columns_, weights_.data(), loss.importance.data(),
                   has_feedback ? loss.feedback[0] : nullptr, emphasis, scratch_.data<float>(), levels_.data(),
                   groups_.data(), losses.data()});
    return losses;
  }

  /// False if a scale is too large.
  bool pack(size_t row, const Writable& target, const Loss& loss, std::byte* out) {
    const size_t group = target.grid.group;
    const int8_t* levels = &levels_[row * columns_];
    const cpu::GroupScales* groups = &groups_[row * columns_ / group];
    if (!loss.order.empty()) {
      for (size_t i = 0; i < columns_; ++i) row_levels_[loss.order[i]] = levels[i];
      for (size_t i = 0; i < columns_; i += group) row_groups_[loss.order[i] / group] = groups[i / group];
      levels = row_levels_.data();
      groups = row_groups_.data();
    }
    bool fits = true;
    const size_t block_bytes = info(target.encoding).block_bytes;
    for (size_t i = 0; i < columns_; i += target.grid.block, out += block_bytes)
      fits &= target.pack(groups + i / group, levels + i, out);
    return fits;
  }

 private:
  size_t columns_;
  std::vector<float> weights_;
  Buffer scratch_;
  std::vector<int8_t> levels_;
  std::vector<cpu::GroupScales> groups_;
  std::vector<float> row_;  ///< in the file's order, as are the next two
  std::vector<int8_t> row_levels_;
  std::vector<cpu::GroupScales> row_groups_;
};

std::vector<Strip> strips_for(const Tensor& matrix, const Machine& machine) {
  std::vector<Strip> strips;
  while (strips.size() < machine.pool->size()) strips.emplace_back(matrix.columns());
  return strips;
}

/// Rounds a band's rows some at a time, in the order of its loss. Each step aims at the errors that would make up for
/// all before it.
class BandRounder {
 public:
  BandRounder(const BandLoss& band, Strided<float> weights)
      : band_(band),
        weights_(weights),
        step_(round_up(divide_up(rows(), kStepsInBand), kRoundingRows)),
        aims_(step_, weights.columns),
        errors_(weights.columns, rows()) {}

  size_t rows() const { return band_.loss.order.size(); }
  size_t rows_in_step() const { return std::min<size_t>(step_, left_after(rows(), top_)); }
  size_t row_of(size_t i) const { return band_.first_row + band_.loss.order[top_ + i]; }
  const float* aim(size_t i) const { return aims_[i]; }

  /// For some columns of this step. Within it, each row is expected to get the error that is wanted of it.
  void take_aim(size_t first, size_t count, const cpu::Kernels& kernels) {
    const View feedback = band_.loss.feedback.view().rows_from(top_, rows_in_step());
    Matrix wanted(feedback.rows, count);
    add_products(feedback.columns_from(0, top_), errors_.view().rows_from(first, count).columns_from(0, top_), -1,
                 wanted.view(), Part::whole, kernels, nullptr);
    std::vector<const float*> earlier;
    std::vector<float> factors;
    for (size_t i = 0; i < wanted.rows; earlier.push_back(wanted[i++])) {
      factors.resize(i);
      for (size_t before = 0; before < i; ++before) factors[before] = -feedback(i, top_ + before);
      kernels.add_weighted({earlier.data(), factors.data(), nullptr, i, wanted[i], wanted[i], count});
      const float* weights = &weights_(row_of(i), first);
      for (size_t j = 0; j < count; ++j) aims_[i][first + j] = weights[j] - wanted[i][j];
    }
  }

  /// What rows from this one on have become.
  void note(size_t first, View values) {
    for (size_t j = 0; j < values.columns; ++j) {
      for (size_t i = 0; i < values.rows; ++i)
        errors_[j][top_ + first + i] = weights_(row_of(first + i), j) - values(i, j);
    }
  }

  void end_step() { top_ += step_; }

 private:
  const BandLoss& band_;
  Strided<float> weights_;  ///< of the whole matrix
  size_t step_;
  size_t top_ = 0;
  Matrix aims_;
  Matrix errors_;  ///< transposed
};

}  // namespace

Loss Loss::of_squares(std::span<const float> squares, size_t columns) {
  Loss loss{.importance = {squares.begin(), squares.end()}};
  loss.importance.resize(columns, 1);
  loss.unit = normalize(loss.importance);
  loss.damped_trace = loss.unit * columns;
  for (float& importance : loss.importance) importance += kLeastImportance;
  return loss;
}

Loss Loss::of_hessian(const Matrix& hessian, std::span<const size_t> kept, Damping added, Machine& machine) {
  const size_t size = hessian.rows;
  std::vector<float> diagonal(size);
  for (size_t i = 0; i < size; ++i) diagonal[i] = hessian[i][i];
  const double mean = normalize(diagonal);
  Loss loss{
      .importance = std::vector<float>(size), .feedback = Matrix(size, size), .order = std::vector<uint32_t>(size)};
  std::iota(loss.order.begin(), loss.order.end(), 0);
  sort_runs(loss.order, kept, diagonal);
  std::ranges::nth_element(diagonal, diagonal.begin() + size / 2);

  // With the order reversed, the factor's rows say how each column makes up for those before it.
  Matrix& factor = loss.feedback;
  const auto scale = static_cast<float>(mean > 0 ? 1 / mean : 0);
  for (float damping = added.median * std::max(diagonal[size / 2], kLeastImportance);; damping *= 4) {
    machine.pool->for_each(size, [&](size_t i, size_t /*thread*/) {
      for (size_t j = 0; j <= i; ++j) {
        const auto [column, row] = std::minmax(loss.order[size - 1 - i], loss.order[size - 1 - j]);
        factor[i][j] = hessian[row][column] * scale;
      }
      factor[i][i] += added.own * factor[i][i] + damping;
    });
    loss.damped_trace = 0;
    for (size_t i = 0; i < size; ++i) loss.damped_trace += mean * factor[i][i];
    if (factor_cholesky(factor, machine)) break;  // or else rounding has made it indefinite
  }
  for (size_t i = 0; i < size; ++i) {  // mirrors the triangle in the other diagonal
    for (size_t j = 0; j <= i && i + j < size - 1; ++j) std::swap(factor[i][j], factor[size - 1 - j][size - 1 - i]);
  }
  for (size_t j = 0; j < size; ++j) {
    const float own = factor[j][j];
    loss.importance[j] = own * own;
    for (size_t i = 0; i < j; ++i) factor[j][i] /= own;
  }
  loss.unit = mean * normalize(loss.importance);
  return loss;
}

std::vector<size_t> runs_of(const cpu::Grid& grid) {
  return {grid.block, grid.group, grid.book != nullptr ? size_t{8} : 1};
}

Tensor rounded(const Tensor& matrix, const Writable& target, std::shared_ptr<const Loss> loss, Machine& machine) {
  Tensor result{matrix.name, matrix.shape, target.encoding};
  result.reader = [matrix, &target, loss = std::move(loss), &machine, row_bytes = result.row_bytes()](
                      size_t first, size_t count, std::byte* out) {
    std::vector<std::byte> computed(matrix.view ? 0 : count * matrix.row_bytes());
    if (!matrix.view) matrix.read_rows(first, count, computed.data());
    const std::byte* source = matrix.view ? matrix.view.get() + first * matrix.row_bytes() : computed.data();
    std::vector<Strip> strips = strips_for(matrix, machine);
    machine.pool->for_each(divide_up(count, kRoundingRows), [&](size_t number, size_t thread) {
      Strip& strip = strips[thread];
      const size_t top = number * kRoundingRows;
      const size_t rows = std::min(kRoundingRows, count - top);
      for (size_t row = 0; row < rows; ++row) {
        if (!strip.load(row, matrix.encoding, source + (top + row) * matrix.row_bytes(), *loss))
          throw_unstorable(matrix, target.encoding);
      }
      strip.round(target, *loss, machine.kernels);
      for (size_t row = 0; row < rows; ++row) {
        if (!strip.pack(row, target, *loss, out + (top + row) * row_bytes)) throw_unstorable(matrix, target.encoding);
      }
    });
  };
  return result;
}

Tensor rounded_by_squares(const Tensor& matrix, const Writable& target, std::span<const float> squares,
                          Machine& machine) {
  const size_t columns = matrix.columns();
  if (squares.size() <= columns)
    return rounded(matrix, target, std::make_shared<Loss>(Loss::of_squares(squares, columns)), machine);
  std::vector<Tensor> matrices;
  for (size_t i = 0; i < squares.size() / columns; ++i) {
    const size_t rows = matrix.rows() / (squares.size() / columns);
    matrices.push_back(
        rounded_by_squares(slice_rows(matrix, i * rows, rows), target, squares.subspan(i * columns, columns), machine));
  }
  Tensor result = Tensor::stacked(std::move(matrices));
  return {matrix.name, matrix.shape, target.encoding, nullptr, result.reader};
}

Tensor round_bands(const std::string& name, Matrix weights, const Writable& target, const Loss& loss,
                   std::span<const BandLoss> bands, Machine& machine) {
  constexpr size_t kColumnsInTask = 256;
  const size_t columns = weights.columns;
  Tensor result{name, {weights.rows, columns}, target.encoding};
  const auto bytes = std::make_shared<Buffer>(result.bytes());
  result.view = {bytes, bytes->data()};
  std::vector<Strip> strips = strips_for(result, machine);
  std::vector<BandRounder> rounders;
  rounders.reserve(bands.size());
  for (const BandLoss& band : bands) rounders.emplace_back(band, weights.view());
  const auto round_strip = [&](BandRounder& band, size_t first, Strip& strip) {
    Matrix values(std::min(kRoundingRows, band.rows_in_step() - first), columns);
    for (size_t i = 0; i < values.rows; ++i) {
      if (!strip.load(i, Encoding::f32, reinterpret_cast<const std::byte*>(band.aim(first + i)), loss))
        throw_unstorable(result, target.encoding);
    }
    strip.round(target, loss, machine.kernels);
    for (size_t i = 0; i < values.rows; ++i) {
      std::byte* out = bytes->data() + band.row_of(first + i) * result.row_bytes();
      if (!strip.pack(i, target, loss, out)) throw_unstorable(result, target.encoding);
      decode(target.encoding, out, {values[i], columns});
    }
    band.note(first, values.view());
  };
  while (true) {
    std::vector<std::pair<BandRounder*, size_t>> aiming;
    std::vector<std::pair<BandRounder*, size_t>> rounding;
    for (BandRounder& band : rounders) {
      if (band.rows_in_step() == 0) continue;
      for (size_t first = 0; first < columns; first += kColumnsInTask) aiming.emplace_back(&band, first);
      for (size_t first = 0; first < band.rows_in_step(); first += kRoundingRows) rounding.emplace_back(&band, first);
    }
    if (rounding.empty()) return result;
    machine.for_each(aiming.size(), [&](size_t task) {
      const auto [band, first] = aiming[task];
      band->take_aim(first, std::min(kColumnsInTask, columns - first), machine.kernels);
    });
    machine.pool->for_each(rounding.size(), [&](size_t task, size_t thread) {
      round_strip(*rounding[task].first, rounding[task].second, strips[thread]);
    });
    for (BandRounder& band : rounders) band.end_step();
  }
}

std::vector<double> mean_losses(const Tensor& matrix, std::span<const size_t> rows,
                                std::span<const Writable* const> targets, const Loss& loss, Machine& machine) {
  std::vector<std::byte> source(rows.size() * matrix.row_bytes());
  for (size_t i = 0; i < rows.size(); ++i) matrix.read_rows(rows[i], 1, &source[i * matrix.row_bytes()]);
  std::vector<Strip> strips = strips_for(matrix, machine);
  std::vector<double> sums(rows.size() / kRoundingRows * targets.size());
  machine.pool->for_each(sums.size(), [&](size_t task, size_t thread) {
    for (size_t row = 0; row < kRoundingRows; ++row) {
      strips[thread].load(row, matrix.encoding,
                          &source[(task / targets.size() * kRoundingRows + row) * matrix.row_bytes()], loss);
    }
    for (const float each : strips[thread].round(*targets[task % targets.size()], loss, machine.kernels))
      sums[task] += each;
  });
  std::vector<double> means(targets.size());
  for (size_t task = 0; task < sums.size(); ++task)
    means[task % targets.size()] += sums[task] * loss.unit / rows.size();
  return means;
}

}  // namespace infer
