// Rounding floats to an encoding.
#pragma once

#include <span>

#include "kernels/blocks/tensor.h"

namespace infer {

/// To F32, F16, BF16 or Q8_0. Gives false if a result is not finite.
bool encode(Encoding encoding, std::span<const float> weights, std::byte* out);

/// The tensor in F32, F16, BF16 or Q8_0, computed as its rows are read. Reading throws an Error for a weight that is
/// not finite, or would not stay so.
Tensor encoded(const Tensor& tensor, Encoding encoding);

/// The root mean square of the difference, as a share of the original's.
double relative_error(const Tensor& original, const Tensor& changed);

/// Throws an Error if the encoding has no decoder.
void refuse_unreadable(const Tensor& tensor);

/// The same tensor, but reading throws an Error for a weight that is not finite.
Tensor checked(const Tensor& tensor);

/// Reads all of it, and throws that Error.
void refuse_not_finite(const Tensor& tensor);

[[noreturn]] void throw_unstorable(const Tensor& tensor, Encoding encoding);

}  // namespace infer
