#include "formats/graphs/scaled_codes.h"

#include "formats/packed/code_matrix.h"
#include "formats/packed/small_floats.h"
#include "formats/transforms.h"

namespace infer::graphs {
namespace {

bool fit_together(const ScaledCodes& parts) {
  const auto& [codes, scales, zeros, shape, grid] = parts;
  const auto divides = [](size_t part, size_t whole) { return part > 0 && whole % part == 0; };
  const auto covers = [&](const Shape& sizes, size_t all) {
    return divides(sizes[0], all) && all / sizes[0] == sizes[1];
  };
  if (codes.kind == Constant::Kind::floats || codes.kind == Constant::Kind::integers ||
      scales.kind != Constant::Kind::floats)
    return false;
  if (zeros != nullptr && (codes.kind == Constant::Kind::nf4_codes || zeros->kind != codes.kind ||
                           zeros->bits != codes.bits || (zeros->size() != 1 && zeros->size() != scales.size())))
    return false;
  return covers(shape, codes.size()) && covers(grid, scales.size()) && divides(grid[0], shape[0]) &&
         divides(grid[1], shape[1]) && shape[1] * codes.bits % 8 == 0 &&
         (codes.kind != Constant::Kind::nf4_codes || shape[1] / grid[1] % 2 == 0);
}

}  // namespace

std::optional<Weights> packed_weights(const ScaledCodes& parts) {
  if (!fit_together(parts)) return std::nullopt;
  const Constant& codes = parts.codes;
  const size_t columns = parts.shape[1];
  const size_t group = columns / parts.grid[1];
  const auto block_of = [height = parts.shape[0] / parts.grid[0], groups = parts.grid[1]](size_t row, size_t number) {
    return row / height * groups + number;
  };
  Tensor bytes = codes.stored;
  bytes.shape = {parts.shape[0], columns * codes.bits / 8};
  if (codes.kind == Constant::Kind::nf4_codes) {
    const auto scale_at = [=, scales = parts.scales](size_t row, size_t column) {
      return static_cast<float>(scales.at(block_of(row, column / group)));
    };
    return Weights{
        forgetting(packed::levels_matrix(parts.shape, Encoding::nf4, bytes, false, group, scale_at), {bytes}), bytes,
        "NF4"};
  }

  // Flipping the sign's bit moves a signed code up by half of its range.
  const auto sign = static_cast<uint8_t>(codes.kind == Constant::Kind::signed_codes ? 1U << (codes.bits - 1) : 0);
  const std::optional<Constant> zeros = parts.zeros != nullptr ? std::optional(*parts.zeros) : std::nullopt;
  const size_t zero_step = zeros && zeros->size() > 1 ? 1 : 0;
  packed::CodeMatrix matrix = {
      bytes.name,
      parts.shape,
      codes.bits,
      group,
      [=, read = packed::streams_along_rows(bytes, codes.bits, columns)](size_t first, size_t count, uint8_t* out) {
        read(first, count, out);
        for (uint8_t& code : std::span(out, sign != 0 ? count * columns : 0)) code ^= sign;
      },
      [=, scales = parts.scales](size_t row, size_t number) {
        const size_t block = block_of(row, number);
        return packed::Terms{static_cast<float>(scales.at(block)),
                             static_cast<uint8_t>(sign + (zeros ? zeros->at(block * zero_step) : 0))};
      }};
  const packed::Room room = packed::room_for(matrix);
  return Weights{forgetting(packed::tensor_of(std::move(matrix), room), {bytes, parts.scales.stored}), bytes,
                 str("int{}", codes.bits)};
}

std::optional<Weights> plain_weights(const Constant* constant) {
  if (constant == nullptr || constant->kind != Constant::Kind::floats) return std::nullopt;
  return Weights{constant->stored, constant->stored};
}

}  // namespace infer::graphs
