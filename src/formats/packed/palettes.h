// Matrices whose codes are indices into a table of floats.
#pragma once

#include "kernels/blocks/tensor.h"

namespace infer::packed {

/// An entry of a row's table.
using PaletteEntry = std::function<float(size_t row, size_t index)>;

/// `indices` is a view of a bitstream, in which each row is whole bytes. The result is P4, P6 or P8 if the rows are
/// whole blocks and the tables hold halves, and otherwise F32.
Tensor palette_matrix(const Shape& shape, const Tensor& indices, size_t bits, PaletteEntry entry);

}  // namespace infer::packed
