// Which tensors may be given another encoding.
#pragma once

#include "kernels/blocks/tensor.h"

namespace infer {

/// The numbers of each token's experts, which stay integers.
bool is_table_of_experts(const Tensor& tensor);
/// The other tensors, vectors and position tables, are written as F32, as llama.cpp requires.
bool is_matrix(const Tensor& tensor);
/// Experts in MXFP4, which lose by any other encoding or only grow.
bool is_trained_rounded(const Tensor& tensor);
/// Small matrices whose results steer much else, as by choosing what a token attends to. They keep their encoding.
bool is_steering(const Tensor& tensor);

}  // namespace infer
