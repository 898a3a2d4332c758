#include "quantize/encode.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "kernels/blocks/blocks.h"
#include "quantize/algebra.h"

namespace infer {
namespace {

template <class Float>
bool encode_floats(std::span<const float> weights, std::byte* out, Float (*round)(float)) {
  bool finite = true;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Float rounded = round(weights[i]);
    finite &= std::isfinite(static_cast<float>(rounded));
    std::memcpy(out + i * sizeof rounded, &rounded, sizeof rounded);
  }
  return finite;
}

/// As std::round, for magnitudes below 2^22, but a loop over it is vectorized.
int nearest_code(float value) { return static_cast<int>(value + std::copysign(0.49999997F, value)); }

bool encode_q8_0(std::span<const float> weights, std::byte* out) {
  using Block = blocks::Q8_0;
  for (; !weights.empty(); weights = weights.subspan(Block::kWeights), out += sizeof(Block)) {
    const float scale = peak_of(weights.first<Block::kWeights>()) / 127;
    if (!(scale <= kLargestHalf)) return false;
    Block block{Half::from(scale)};
    const float inverse = std::isnormal(scale) ? 1 / scale : 0;
    for (size_t i = 0; i < Block::kWeights; ++i)
      block.codes[i] = static_cast<int8_t>(nearest_code(weights[i] * inverse));
    std::memcpy(out, &block, sizeof block);
  }
  return true;
}

void check_rows(const Tensor& tensor, const std::byte* bytes, size_t count) {
  std::vector<float> row(tensor.columns());
  for (size_t r = 0; r < count; ++r) {
    decode(tensor.encoding, bytes + r * tensor.row_bytes(), row);
    int wild = 0;
    for (const float weight : row) wild |= std::isfinite(weight) ? 0 : 1;
    if (wild != 0) throw Error("tensor {} has a weight that is NaN or infinite", tensor.name);
  }
}

}  // namespace

bool encode(Encoding encoding, std::span<const float> weights, std::byte* out) {
  switch (encoding) {
    case Encoding::f32: return encode_floats<float>(weights, out, [](float weight) { return weight; });
    case Encoding::f16: return encode_floats<Half>(weights, out, [](float weight) { return Half::from(weight); });
    case Encoding::bf16: return encode_floats<BFloat>(weights, out, [](float weight) { return BFloat::from(weight); });
    case Encoding::q8_0: return encode_q8_0(weights, out);
    default: throw UsageError("{} cannot be written", info(encoding).name);
  }
}

void throw_unstorable(const Tensor& tensor, Encoding encoding) {
  throw Error("tensor {} has a weight that is NaN or too large for {}", tensor.name, info(encoding).name);
}

void refuse_unreadable(const Tensor& tensor) {
  if (info(tensor.encoding).decode == nullptr)
    throw Error("tensor {} is {}, which cannot be read", quote(tensor.name), info(tensor.encoding).name);
}

Tensor checked(const Tensor& tensor) {
  return {tensor.name, tensor.shape, tensor.encoding, nullptr, [tensor](size_t first, size_t count, std::byte* out) {
            tensor.read_rows(first, count, out);
            check_rows(tensor, out, count);
          }};
}

void refuse_not_finite(const Tensor& tensor) {
  constexpr size_t kRowsAtOnce = 256;
  std::vector<std::byte> bytes(std::min(kRowsAtOnce, tensor.rows()) * tensor.row_bytes());
  for (size_t row = 0; row < tensor.rows(); row += kRowsAtOnce)
    checked(tensor).read_rows(row, std::min(kRowsAtOnce, tensor.rows() - row), bytes.data());
}

Tensor encoded(const Tensor& tensor, Encoding encoding) {
  if (tensor.encoding == encoding) return tensor;
  refuse_unreadable(tensor);
  return {tensor.name, tensor.shape, encoding, nullptr, [tensor, encoding](size_t first, size_t count, std::byte* out) {
            if (!encode(encoding, tensor.decode_rows(first, count), out)) throw_unstorable(tensor, encoding);
          }};
}

double relative_error(const Tensor& original, const Tensor& changed) {
  constexpr size_t kRowsAtOnce = 64;
  double errors = 0;
  double squares = 0;
  for (size_t row = 0; row < original.rows(); row += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, original.rows() - row);
    const std::vector<float> before = original.decode_rows(row, count);
    const std::vector<float> after = changed.decode_rows(row, count);
    for (size_t i = 0; i < before.size(); ++i) {
      const double difference = after[i] - before[i];
      errors += difference * difference;
      squares += static_cast<double>(before[i]) * before[i];
    }
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

}  // namespace infer
