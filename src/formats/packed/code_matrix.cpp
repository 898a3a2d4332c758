#include "formats/packed/code_matrix.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "base/memory.h"
#include "kernels/blocks/half.h"

namespace infer::packed {
namespace {

/// Where rows lie side by side in words, this many use a whole cache line.
constexpr size_t kRowsAtOnce = 16;

template <size_t Bits>
void read_stream(const std::byte* stream, size_t count, uint8_t* codes) {
  // Each step spreads the halves of every run apart: eight codes become two runs of four, then pairs, then bytes.
  const auto spread = [](uint64_t runs, size_t each, uint64_t starts) {
    const uint64_t low = starts * ((uint64_t{1} << each * Bits) - 1);
    return (runs & low) | (runs >> each * Bits & low) << each * 8;
  };
  for (size_t i = 0; i + 8 <= count; i += 8) {
    uint64_t eight = 0;
    std::memcpy(&eight, stream + i / 8 * Bits, Bits);
    eight = spread(spread(spread(eight, 4, 1), 2, 0x100000001), 1, 0x1000100010001);
    std::memcpy(codes + i, &eight, sizeof eight);
  }
  for (size_t i = count / 8 * 8; i < count; ++i) codes[i] = field_at(stream, i, Bits);
}

auto stream_reader(size_t bits) {
  return std::array{read_stream<1>, read_stream<2>, read_stream<3>, read_stream<4>,
                    read_stream<5>, read_stream<6>, read_stream<7>, read_stream<8>}
      .at(bits - 1);
}

Encoding encoding_for(size_t bits, Room room) {
  using enum Encoding;
  if (room == Room::q4_0) return q4_0;
  if (room == Room::halves) return std::array{g2, g2, g3, g4, g5, g6, g8, g8}.at(bits - 1);
  if (room == Room::wide) return bits <= 4 ? g4_wide : g8_wide;
  return f32;
}

/// Gives the end of what it wrote.
std::byte* write_group(std::span<const uint8_t> codes, const Terms& terms, const EncodingInfo& layout, std::byte* out) {
  for (size_t i = 0; i < codes.size(); i += layout.block_weights, out += layout.block_bytes) {
    if (layout.is_float()) {
      const float weight = terms.scale * static_cast<float>(codes[i] - terms.zero.value_or(0)) + terms.offset;
      std::memcpy(out, &weight, sizeof weight);
    } else {
      CodeBlock block{.terms = terms};
      std::copy_n(&codes[i], kBlockCodes, block.codes.begin());
      write_block(block, layout.encoding, out);
    }
  }
  return out;
}

}  // namespace

Room room_for(const CodeMatrix& matrix) {
  const Tensor sizes{.shape = matrix.shape};
  if (sizes.columns() % kBlockCodes != 0 || matrix.group % kBlockCodes != 0) return Room::floats;
  Room room = matrix.bits == 4 ? Room::q4_0 : Room::halves;
  for (size_t row = 0, rows = sizes.rows(); row < rows; ++row) {
    for (size_t group = 0; group * matrix.group < sizes.columns(); ++group) {
      const Terms terms = matrix.terms(row, group);
      if (room == Room::q4_0 && (terms.zero != 8 || static_cast<float>(Half::from(terms.scale)) != terms.scale))
        room = Room::halves;
      if (room < Room::wide && !is_exact_in_groups(terms, false)) room = Room::wide;
      if (room == Room::wide && !is_exact_in_groups(terms, true)) return Room::floats;
    }
  }
  return room;
}

Tensor tensor_of(CodeMatrix matrix, Room room) {
  Tensor tensor{matrix.name, matrix.shape, encoding_for(matrix.bits, room)};
  tensor.reader = [from = std::make_shared<const CodeMatrix>(std::move(matrix)), &layout = info(tensor.encoding)](
                      size_t first, size_t count, std::byte* out) {
    const size_t columns = from->shape.back();
    std::vector<uint8_t> codes(std::min(count, kRowsAtOnce) * columns);
    for (size_t i = 0; i < count; ++i) {
      if (i % kRowsAtOnce == 0) from->read_codes(first + i, std::min(kRowsAtOnce, count - i), codes.data());
      for (size_t group = 0, start = 0; start < columns; ++group, start += from->group) {
        out = write_group({&codes[i % kRowsAtOnce * columns + start], std::min(from->group, columns - start)},
                          from->terms(first + i, group), layout, out);
      }
    }
  };
  return tensor;
}

void warn_of_floats() {
  log::warning(
      "some matrices are held as F32, in more memory: their groups are not whole blocks of {} weights, or their scales "
      "are out of range",
      kBlockCodes);
}

uint8_t field_at(const std::byte* stream, size_t i, size_t bits) {
  const size_t shift = i * bits % 8;
  auto window = static_cast<unsigned>(stream[i * bits / 8]);
  if (shift + bits > 8) window |= static_cast<unsigned>(stream[i * bits / 8 + 1]) << 8;
  return window >> shift & ((1U << bits) - 1);
}

CodeMatrix::CodeReader signed_bytes(const Tensor& bytes) {
  return [view = bytes.view, columns = bytes.columns()](size_t first, size_t count, uint8_t* codes) {
    std::transform(view.get() + first * columns, view.get() + (first + count) * columns, codes,
                   [](std::byte code) { return static_cast<uint8_t>(code) ^ 0x80; });
  };
}

CodeMatrix::CodeReader streams_along_rows(const Tensor& words, size_t bits, size_t columns) {
  return [=, view = words.view, stride = words.row_bytes(), read = stream_reader(bits)](size_t first, size_t count,
                                                                                        uint8_t* codes) {
    for (size_t row = 0; row < count; ++row) read(view.get() + (first + row) * stride, columns, codes + row * columns);
  };
}

CodeMatrix::CodeReader streams_down_columns(const Tensor& words, size_t bits, size_t columns) {
  return [=, view = words.view, stride = words.row_bytes(), read = stream_reader(bits)](size_t first, size_t count,
                                                                                        uint8_t* codes) {
    const size_t length = divide_up(columns * bits, 32);
    std::vector<std::byte> streams(count * length * 4);
    for (size_t word = 0; word < length; ++word) {
      for (size_t row = 0; row < count; ++row)
        std::memcpy(&streams[(row * length + word) * 4], view.get() + word * stride + (first + row) * 4, 4);
    }
    for (size_t row = 0; row < count; ++row) read(&streams[row * length * 4], columns, codes + row * columns);
  };
}

}  // namespace infer::packed
