// Writing matrices from other packed formats as GGUF's types.
#pragma once

#include <optional>
#include <span>

#include "kernels/blocks/tensor.h"

namespace infer {

/// The matrix in the first of the encodings (Q4_0, Q4_1, Q5_0, Q5_1 or Q8_0) that has room for its codes, if it has a
/// group encoding and there is one. Scales become halves, which may round them.
std::optional<Tensor> with_same_codes(const Tensor& matrix, std::span<const Encoding> encodings);

/// An NVFP4W matrix, or a stack of them, as NVFP4 and the tensor `.scale` that multiplies each. Nothing if a matrix's
/// blocks differ in that scale, or if engines do not look for it beside this tensor.
std::optional<std::pair<Tensor, Tensor>> with_scale_apart(const Tensor& matrix);

}  // namespace infer
