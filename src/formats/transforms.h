// Tensors derived from others. No weight is read until the result's rows are.
#pragma once

#include "kernels/blocks/tensor.h"

namespace infer {

/// Rows [first, first + count) of a matrix.
Tensor slice_rows(const Tensor& matrix, size_t first, size_t count);
/// The same of its columns. If they cut through a block, or the rows have tables, the result is F32.
Tensor slice_columns(const Tensor& matrix, size_t first, size_t count);

/// Matrices of one width, one below the other, or of one height side by side. If their encodings differ, it is F32.
Tensor joined_rows(std::vector<Tensor> matrices);
Tensor joined_columns(const Tensor& left, const Tensor& right);

/// One matrix of a tensor with three axes.
Tensor matrix_at(const Tensor& stack, size_t number);
/// The stack of what `change` makes of each matrix.
Tensor for_each_matrix(const Tensor& stack, const std::function<Tensor(const Tensor&)>& change);

/// A quantized matrix becomes F32.
Tensor transposed(const Tensor& matrix);

/// It reads a tensor that is not a view. A quantized one becomes F32.
Tensor reshaped(const Tensor& tensor, Shape shape);
/// A row for each item of the outermost axis.
Tensor as_matrix(const Tensor& tensor);

/// Of a tensor of I32 or I64.
std::vector<int64_t> integers_of(const Tensor& tensor);
/// The same tensor as I32.
Tensor as_i32(const Tensor& tensor);

/// As F32.
Tensor with_each_weight(const Tensor& tensor, float (*change)(float));

/// The places `first`, `first` + 2 and so on, below `size`.
std::vector<size_t> every_other(size_t first, size_t size);
/// Row i is the matrix's row order[i].
Tensor picked_rows(const Tensor& matrix, std::vector<size_t> order);
/// The same of the last axis. If that breaks up a block, the result is F32.
Tensor picked_columns(const Tensor& tensor, std::vector<size_t> order);
/// The rows of a matrix, or the numbers of a vector, in a new order.
Tensor reordered(const Tensor& tensor, std::vector<size_t> order);

/// Within each of `heads` equal runs of the outermost axis, moves item i of the first half to 2 i and of the second
/// half to 2 i + 1. Rotary positions that paired the halves then pair neighbours.
Tensor interleave_halves(const Tensor& tensor, size_t heads);

/// Gives back the mapped pages of its sources when its last row is read. A backend copies what is not a view, and they
/// would double the memory.
Tensor forgetting(Tensor tensor, std::vector<Tensor> sources);

/// From views of bytes: [..., blocks, 16] of codes with neighbours in a byte, and [..., blocks] of exponents.
Tensor mxfp4_of(const Tensor& codes, const Tensor& exponents);
/// From a view of MXFP4 blocks that have neighbours in a byte.
Tensor mxfp4_of(const Tensor& stored);

}  // namespace infer
