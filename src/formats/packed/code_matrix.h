// A matrix of integer codes in any format's layout, and how it becomes a tensor.
#pragma once

#include "formats/packed/code_blocks.h"
#include "kernels/blocks/tensor.h"

namespace infer::packed {

struct CodeMatrix {
  /// Writes a byte for each code of `count` rows.
  using CodeReader = std::function<void(size_t first, size_t count, uint8_t* codes)>;

  std::string name;
  Shape shape;
  size_t bits;   ///< 1 to 8
  size_t group;  ///< consecutive columns that have the same terms; a row's last group may be shorter
  CodeReader read_codes;
  std::function<Terms(size_t row, size_t group)> terms;
};

/// Each can hold all that those before it can.
enum class Room { q4_0, halves, wide, floats };

/// The least that holds the matrix exactly.
Room room_for(const CodeMatrix& matrix);
Tensor tensor_of(CodeMatrix matrix, Room room);
void warn_of_floats();

/// Value i of a bitstream has bits i * bits and on, the lowest first.
uint8_t field_at(const std::byte* stream, size_t i, size_t bits);

/// Each is moved up by 128.
CodeMatrix::CodeReader signed_bytes(const Tensor& bytes);
/// Each row of the words is a bitstream.
CodeMatrix::CodeReader streams_along_rows(const Tensor& words, size_t bits, size_t columns);
/// Each column of the words is a bitstream, and gives a row of codes.
CodeMatrix::CodeReader streams_down_columns(const Tensor& words, size_t bits, size_t columns);

}  // namespace infer::packed
