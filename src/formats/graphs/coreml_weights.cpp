#include "formats/graphs/coreml_weights.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "formats/graphs/scaled_codes.h"
#include "formats/packed/palettes.h"
#include "formats/transforms.h"
#include "kernels/blocks/half.h"

namespace infer::graphs {
namespace {

/// A constant, or what compression makes of some. It keeps them alive.
struct Array {
  Shape shape;
  std::function<float(size_t)> at;
  Weights packed;  ///< with no tensor, unless it is a matrix that can stay packed
  bool is_of_halves = false;
};

/// Whether each of the grid's sizes divides the same of the shape.
bool tiles(const Shape& grid, const Shape& shape) {
  return std::ranges::equal(grid, shape, [](size_t part, size_t whole) { return part > 0 && whole % part == 0; });
}

/// The block of the grid that has item i.
size_t block_at(size_t i, const Shape& grid, const Shape& shape) {
  size_t block = 0;
  for (size_t axis = shape.size(), step = 1; axis-- > 0; i /= shape[axis], step *= grid[axis])
    block += i % shape[axis] / (shape[axis] / grid[axis]) * step;
  return block;
}

class Decompression {
 public:
  explicit Decompression(const Matcher& matcher) : matcher_(matcher) {}

  /// `depth` steps of compression may lie within this one.
  std::optional<Array> array(Name value, int depth = 1) const {
    if (const Constant* constant = matcher_.constant(value)) {
      return Array{constant->shape,
                   [own = *constant](size_t i) { return static_cast<float>(own.at(i)); },
                   {.stored = constant->stored}};
    }
    if (depth < 0) return std::nullopt;
    if (auto parts = matcher_.find(value, "constexpr_lut_to_dense[vector_axis?=_]($indices, $tables, $shape)"))
      return palettized(*parts, depth);
    auto parts = matcher_.find(value, Matcher::Patterns{"constexpr_blockwise_shift_scale($data, $scales, $zeros)",
                                                        "constexpr_affine_dequantize[axis=_]($data, $scales, $zeros)"});
    return parts ? scaled(*parts, matcher_.attribute(value, "axis", -1), depth) : std::nullopt;
  }

 private:
  /// Up to iOS 17 the scales are one number, or lie along `axis`.
  std::optional<Array> scaled(Matcher::Match& parts, double axis, int depth) const {
    const std::optional<Array> data = array(parts["data"], depth - 1);
    const Constant* scales = matcher_.constant(parts["scales"]);
    const Constant* zeros = matcher_.constant(parts["zeros"]);
    if (!data || scales == nullptr || (zeros == nullptr) != parts["zeros"].empty()) return std::nullopt;
    Shape grid = scales->shape;
    if (axis >= 0 && axis < static_cast<double>(data->shape.size())) {
      grid.assign(data->shape.size(), 1);
      grid[static_cast<size_t>(axis)] = scales->size();
    }
    if (!tiles(grid, data->shape) || (zeros != nullptr && zeros->size() != 1 && zeros->size() != scales->size()))
      return std::nullopt;
    const auto at = [=, scales = *scales, zeros = zeros != nullptr ? std::optional(*zeros) : std::nullopt](size_t i) {
      const size_t block = block_at(i, grid, data->shape);
      return static_cast<float>(scales.at(block) * (data->at(i) - (zeros ? zeros->at(block % zeros->size()) : 0)));
    };
    Array result = {data->shape,
                    at,
                    {.stored = data->packed.stored, .packing = "scaled weights"},
                    scales->stored.encoding == Encoding::f16};
    if (const Constant* codes = matcher_.constant(parts["data"]); codes != nullptr && grid.size() == 2)
      result.packed = packed_weights({*codes, *scales, zeros, data->shape, grid}).value_or(result.packed);
    return result;
  }

  /// Up to iOS 17 there is one table, and the indices are bytes that need a shape. Since then, the tables lie in a
  /// grid, and have two further axes: for their entries, and for each entry's numbers, of which there must be one.
  std::optional<Array> palettized(Matcher::Match& parts, int depth) const {
    const std::optional<Array> tables = array(parts["tables"], depth - 1);
    const Constant* stored = matcher_.constant(parts["indices"]);
    if (!tables || stored == nullptr || stored->kind != Constant::Kind::codes) return std::nullopt;
    Constant indices = *stored;
    Shape grid = tables->shape;
    if (!parts["shape"].empty()) {
      if (grid.size() != 1 || grid[0] < 2 || grid[0] > 256) return std::nullopt;
      indices.bits = std::bit_width(grid[0]) - 1;
      if (!take_shape(indices, parts["shape"])) return std::nullopt;
      grid.insert(grid.begin(), indices.shape.size(), 1);
      grid.push_back(1);
    }
    const size_t entries = size_t{1} << indices.bits;
    if (grid.size() < 2 || grid.back() != 1 || grid.end()[-2] != entries) return std::nullopt;
    grid.resize(grid.size() - 2);
    if (!tiles(grid, indices.shape)) return std::nullopt;
    // Tables that were scaled become halves again.
    const auto entry_at = [=](size_t i) {
      return tables->is_of_halves ? static_cast<float>(Half::from(tables->at(i))) : tables->at(i);
    };
    const auto at = [=](size_t i) {
      return entry_at(block_at(i, grid, indices.shape) * entries + static_cast<size_t>(indices.at(i)));
    };
    Array result = {indices.shape, at, {.stored = indices.stored, .packing = str("{}-bit palettes", indices.bits)}};
    if (grid.size() == 2 && grid[1] == 1 && indices.shape[1] * indices.bits % 8 == 0) {
      const auto entry = [=, height = indices.shape[0] / grid[0]](size_t row, size_t index) {
        return entry_at(row / height * entries + index);
      };
      result.packed.tensor =
          forgetting(packed::palette_matrix(indices.shape, indices.stored, indices.bits, entry), {indices.stored});
    }
    return result;
  }

  /// False if the bytes are too few for it.
  bool take_shape(Constant& indices, Name sizes) const {
    auto bits = static_cast<double>(indices.bits);
    indices.shape.clear();
    for (const double size : matcher_.numbers(sizes)) {
      if (!(size >= 1 && (bits *= size) <= 8.0 * static_cast<double>(indices.stored.bytes()))) return false;
      indices.shape.push_back(static_cast<size_t>(size));
    }
    return true;
  }

  const Matcher& matcher_;
};

}  // namespace

std::optional<Weights> find_coreml_weights(const Matcher& matcher, Name value) {
  if (matcher.constant(value) != nullptr) return plain_weights(matcher.constant(value));
  std::optional<Array> array = Decompression(matcher).array(value);
  if (!array) return std::nullopt;
  Tensor& tensor = array->packed.tensor;
  if (tensor.reader) return array->packed;
  tensor.shape = array->shape;
  tensor.reader = [at = array->at, columns = tensor.columns()](size_t first, size_t count, std::byte* out) {
    for (size_t i = first * columns; i < (first + count) * columns; ++i, out += sizeof(float)) {
      const float weight = at(i);
      std::memcpy(out, &weight, sizeof weight);
    }
  };
  return array->packed;
}

}  // namespace infer::graphs
