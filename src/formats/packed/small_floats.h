// Matrices whose codes stand for small floats. Each becomes F32 if its rows or groups are not whole blocks.
#pragma once

#include "kernels/blocks/tensor.h"

namespace infer::packed {

/// The scale of the group that a weight is in.
using ScaleAt = std::function<float(size_t row, size_t column)>;

/// `codes` is a view with an E4M3 byte for each weight. The scale changes only at multiples of `group` columns.
Tensor fp8_matrix(const Shape& shape, const Tensor& codes, size_t group, ScaleAt scale_at);

/// Of NF4 or FP4, from a view with two neighbours in each byte. The width and `group` are even.
Tensor levels_matrix(const Shape& shape, Encoding encoding, const Tensor& codes, bool is_high_nibble_first,
                     size_t group, ScaleAt scale_at);

/// From a view with two neighbours in each byte, the first in its low bits, and one with an E4M3 scale for each group
/// of a multiple of 16 weights. `whole` is the matrix's own scale, as NVFP4Wide has it.
Tensor nvfp4_matrix(const Shape& shape, const Tensor& codes, const Tensor& scales, float whole);

/// The same codes, with an E8M0 scale for each 32.
Tensor mxfp4_matrix(const Tensor& codes, const Tensor& exponents);

float e8m0(uint8_t exponent);
bool is_e4m3(const Tensor& tensor);

}  // namespace infer::packed
