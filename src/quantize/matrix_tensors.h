// Between the matrices that calibration computes with and the tensors that files hold.
#pragma once

#include <string>

#include "kernels/blocks/tensor.h"
#include "quantize/algebra.h"

namespace infer {

/// It refers to the values, which are encoded as it is read.
Tensor tensor_over(std::string name, View values, Encoding encoding = Encoding::f32);
Tensor tensor_over(std::string name, std::span<const float> values);
Matrix matrix_from(const Tensor& tensor);

}  // namespace infer
