// The large products of calibration, which take most of its time.
#pragma once

#include <memory>
#include <vector>

#include "graph/backend.h"
#include "quantize/algebra.h"

namespace infer {

/// The right side of any number of products. Both sides are rounded to 8 bits unless the machine is exact, and a large
/// one goes to its GPU.
class PackedOperand {
 public:
  /// Each row is contiguous, as are those of the left sides.
  PackedOperand(View rows, Machine& machine);
  PackedOperand(const PackedOperand&) = delete;
  PackedOperand& operator=(const PackedOperand&) = delete;

  /// sums += left · rowsᵀ
  void add_products(View left, Strided<float> sums, Part part = Part::whole);

 private:
  void add_on_cpu(View left, Strided<float> sums, Part part) const;
  void add_on_gpu(const Gpu& gpu, View left, Strided<float> sums);

  Machine& machine_;
  Tensor rows_;                ///< padded with zeros for the kernels, and each scaled to a range that halves can hold
  std::vector<float> scales_;  ///< that undo this
  Graph graph_;
  std::unique_ptr<Backend> on_gpu_;
};

/// A float matrix in Q8_0, whose products are the fastest, unless the machine is exact. Any other stays as it is.
Tensor in_eight_bits(const Tensor& matrix, const Machine& machine);

}  // namespace infer
