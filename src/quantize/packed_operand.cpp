#include "quantize/packed_operand.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/memory.h"
#include "quantize/encode.h"

namespace infer {
namespace {

using cpu::kStripRows;

/// Of a scaled row. A GPU may hold its numbers as halves.
constexpr float kScaledPeak = 1024;
/// Rows of the left side that are multiplied together.
constexpr size_t kLeftRun = 256;
/// A smaller factor is not worth its way to a GPU.
constexpr size_t kLeastOnGpu = 1 << 20;

/// Writes the row, scaled, and gives what undoes that.
float scale_row(const float* row, size_t count, float* scaled, const cpu::Kernels& kernels) {
  const float peak = std::max(peak_of({row, count}), 1e-30F);
  kernels.scale(row, count, kScaledPeak / peak, scaled);
  return peak / kScaledPeak;
}

}  // namespace

PackedOperand::PackedOperand(View rows, Machine& machine)
    : machine_(machine),
      rows_{"factor",
            {round_up(rows.rows, kStripRows), round_up(rows.columns, cpu::kColumnStep)},
            machine.is_exact ? Encoding::f32 : Encoding::q8_0},
      scales_(rows.rows) {
  const auto bytes = std::make_shared<Buffer>(rows_.bytes());
  rows_.view = {bytes, bytes->data()};
  machine.for_each(divide_up(rows.rows, kStripRows), [&](size_t strip) {
    std::vector<float> scaled(rows_.columns());
    for (size_t row = strip * kStripRows; row < std::min(rows.rows, (strip + 1) * kStripRows); ++row) {
      scales_[row] = scale_row(&rows(row, 0), rows.columns, scaled.data(), machine.kernels);
      if (!encode(rows_.encoding, scaled, bytes->data() + row * rows_.row_bytes())) scales_[row] = NAN;
    }
  });
}

void PackedOperand::add_products(View left, Strided<float> sums, Part part) {
  for (size_t top = 0; top < left.rows; top += kLargestGpuBatch) {
    const size_t count = std::min(kLargestGpuBatch, left.rows - top);
    const auto on_gpu = [&](const Gpu& gpu) {
      add_on_gpu(gpu, left.rows_from(top, count), sums.rows_from(top, count));
    };
    if (rows_.weights() >= kLeastOnGpu && machine_.try_on_gpu(on_gpu)) continue;
    return add_on_cpu(left.rows_from(top, left.rows - top), sums.rows_from(top, left.rows - top),
                      top == 0 ? part : Part::whole);
  }
}

void PackedOperand::add_on_cpu(View left, Strided<float> sums, Part part) const {
  const cpu::ProductKernel kernel = cpu::choose_product(machine_.kernels, rows_.encoding, false);
  const size_t width = rows_.columns();
  const size_t run_bytes = round_up(std::min(kLeftRun, left.rows) * kernel.prepared_bytes(width), 64);
  const size_t runs = divide_up(left.rows, kLeftRun);
  const auto size_of = [&](size_t run) { return std::min(kLeftRun, left.rows - run * kLeftRun); };
  const Buffer prepared(runs * run_bytes);
  machine_.for_each(divide_up(left.rows, kStripRows), [&](size_t strip) {
    std::vector<float> padded(width);
    for (size_t row = strip * kStripRows; row < std::min(left.rows, (strip + 1) * kStripRows); ++row) {
      std::copy_n(&left(row, 0), left.columns, padded.begin());
      const size_t run = row / kLeftRun;
      kernel.prepare(padded.data(), width, row % kLeftRun, size_of(run), prepared.data() + run * run_bytes);
    }
  });

  constexpr size_t kOwnFloats = cpu::kScratchFloats + kLeftRun * kStripRows;
  const Buffer own(machine_.pool->size() * kOwnFloats * sizeof(float));
  const size_t strips = rows_.rows() / kStripRows;
  machine_.pool->for_each(runs * strips, [&](size_t task, size_t thread) {
    const size_t run = task / strips;
    const size_t first = task % strips * kStripRows;
    if (part == Part::lower && first >= (run + 1) * kLeftRun) return;
    float* scratch = own.data<float>() + thread * kOwnFloats;
    float* totals = scratch + cpu::kScratchFloats;
    kernel.multiply(rows_.view.get() + first * rows_.row_bytes(), width, prepared.data() + run * run_bytes,
                    size_of(run), totals, scratch);
    const size_t count = std::min(kStripRows, scales_.size() - first);
    for (size_t row = 0; row < size_of(run); ++row) {
      float* out = &sums(run * kLeftRun + row, first);
      for (size_t i = 0; i < count; ++i) out[i] += totals[row * kStripRows + i] * scales_[first + i];
    }
  });
}

void PackedOperand::add_on_gpu(const Gpu& gpu, View left, Strided<float> sums) {
  if (graph_.nodes().empty()) graph_.keep(graph_.add(Matmul{graph_.add_given(rows_.columns()), {{{rows_}}}}).front());
  if (!on_gpu_) on_gpu_ = gpu.make_backend(graph_, {.most_tokens = kLargestGpuBatch, .keeps_cache = false});
  Matrix scaled(left.rows, rows_.columns());
  std::vector<float> scales(left.rows);
  machine_.for_each(left.rows, [&](size_t row) {
    scales[row] = scale_row(&left(row, 0), left.columns, scaled[row], machine_.kernels);
  });
  on_gpu_->write(graph_.nodes()[0].inputs[0], scaled.values);
  const std::vector<uint32_t> pages(divide_up(left.rows, kPageTokens));
  on_gpu_->step({.tokens = std::vector<int32_t>(left.rows), .segments = {{0, left.rows, 0, pages}}});
  const float* products = on_gpu_->read(graph_.kept()[0]).data();
  machine_.for_each(left.rows, [&](size_t row) {
    for (size_t i = 0; i < scales_.size(); ++i)
      sums(row, i) += products[row * rows_.rows() + i] * scales[row] * scales_[i];
  });
}

Tensor in_eight_bits(const Tensor& matrix, const Machine& machine) {
  if (machine.is_exact || !info(matrix.encoding).is_float() ||
      matrix.columns() % info(Encoding::q8_0).block_weights != 0)
    return matrix;
  Tensor result = encoded(matrix, Encoding::q8_0);
  const auto bytes = std::make_shared<Buffer>(result.bytes());
  machine.for_each(divide_up(result.rows(), kStripRows), [&](size_t strip) {
    const size_t first = strip * kStripRows;
    result.read_rows(first, std::min(kStripRows, result.rows() - first), bytes->data() + first * result.row_bytes());
  });
  return {result.name, result.shape, result.encoding, {bytes, bytes->data()}};
}

}  // namespace infer
