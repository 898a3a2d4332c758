#include "backend/random_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "kernels/blocks/blocks.h"
#include "kernels/blocks/group_blocks.h"
#include "kernels/blocks/small_blocks.h"

namespace infer {
namespace {

using namespace blocks;

template <class T>
void put(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

/// Its first code decides between an offset and a zero point.
template <class Term>
void put_terms(std::byte* block, size_t bits, float scale, Term (*round)(float)) {
  const auto middle = static_cast<float>(1U << (bits - 1));
  const bool has_zero = (block[2 * sizeof(Term)] & std::byte{1}) != std::byte{};
  put(block, round(scale / kTermUnit));
  put(block + sizeof(Term),
      round((has_zero ? kZeroMark + (middle - 1) * kZeroStep : -std::abs(scale) * middle) / kTermUnit));
}

void fill(Encoding encoding, size_t blocks, float scale, uint64_t seed, std::byte* out) {
  std::mt19937_64 random(seed);
  const EncodingInfo& layout = info(encoding);
  const auto uniform = [&] { return static_cast<float>(random() >> 40) * 0x1p-23F - 1; };
  for (size_t i = 0; i < layout.table_bytes; i += sizeof(Half), out += sizeof(Half))
    put(out, Half::from(scale * uniform()));
  const size_t bytes = blocks * layout.block_bytes;
  for (size_t i = 0; i < bytes && !layout.is_float(); i += 8) {
    const uint64_t bits = random();
    std::memcpy(out + i, &bits, std::min<size_t>(8, bytes - i));
  }
  for (size_t b = 0; b < blocks; ++b)
    set_block_scale(encoding, out + b * layout.block_bytes,
                    scale * (layout.is_float() ? uniform() : 1 + uniform() / 2));
}

}  // namespace

void set_block_scale(Encoding encoding, std::byte* block, float scale) {
  // The second scale centres the weights.
  const auto put_both = [&](size_t offset, float ratio) {
    put(block + offset, Half::from(scale));
    put(block + offset + 2, Half::from(scale * ratio));
  };
  switch (encoding) {
    case Encoding::f32:
    case Encoding::fp8:
    case Encoding::nf4:
    case Encoding::fp4: return put(block, scale);
    case Encoding::g2:
    case Encoding::g3:
    case Encoding::g4:
    case Encoding::g5:
    case Encoding::g6:
    case Encoding::g8:
      return put_terms<Half>(block, info(encoding).block_bytes / 4 - 1, scale,
                             [](float term) { return Half::from(term); });
    case Encoding::g4_wide:
    case Encoding::g8_wide:
      return put_terms<float>(block, info(encoding).block_bytes / 4 - 2, scale, [](float term) { return term; });
    case Encoding::bf16: return put(block, BFloat::from(scale));
    case Encoding::mxfp4: return put(block, static_cast<uint8_t>(std::ilogb(scale) + 128));
    case Encoding::q4_1: return put_both(0, -7.5F);
    case Encoding::q5_1: return put_both(0, -15.5F);
    case Encoding::q2_k: return put_both(offsetof(Q2_K, scale), 1.5F);
    case Encoding::q4_k: return put_both(0, 7.5F);
    case Encoding::q5_k: return put_both(0, 15.5F);
    case Encoding::q3_k: return put(block + offsetof(Q3_K, scale), Half::from(scale));
    case Encoding::q6_k: return put(block + offsetof(Q6_K, scale), Half::from(scale));
    case Encoding::tq1_0: return put(block + offsetof(TQ1_0, scale), Half::from(scale));
    case Encoding::tq2_0: return put(block + offsetof(TQ2_0, scale), Half::from(scale));
    case Encoding::p4:
    case Encoding::p6:
    case Encoding::p8:             // these have none
    case Encoding::nvfp4: return;  // any bytes are good scales
    case Encoding::nvfp4_wide:     // its first group decides between a factor and a divisor
      return put(block + offsetof(NVFP4Wide, scale), (*block & std::byte{1}) != std::byte{} ? scale : -1 / scale);
    case Encoding::iq1_m:
      for (size_t quarter = 0; quarter < 4; ++quarter) {
        std::byte& top = block[offsetof(IQ1_M, groups) + 2 * quarter + 1];
        top = (top & std::byte{15}) | static_cast<std::byte>(Half::from(scale).bits >> 4 * quarter << 4);
      }
      return;
    default: return put(block, Half::from(scale));
  }
}

Tensor random_tensor(std::string name, Shape shape, Encoding encoding, float deviation, uint64_t seed) {
  const EncodingInfo& layout = info(encoding);
  std::vector<float> sample(4096);
  std::vector<std::byte> bytes(layout.bytes(sample.size()));
  fill(encoding, sample.size() / layout.block_weights, 1, 0, bytes.data());
  decode(encoding, bytes.data(), sample);
  double squares = 0;
  for (const double weight : sample) squares += weight * weight;
  const auto scale = static_cast<float>(deviation / std::sqrt(squares / sample.size()));

  Tensor tensor{std::move(name), std::move(shape), encoding};
  tensor.reader = [=, blocks = tensor.columns() / layout.block_weights, row_bytes = tensor.row_bytes()](
                      size_t first, size_t count, std::byte* out) {
    for (size_t row = 0; row < count; ++row)
      fill(encoding, blocks, scale, seed << 32 | (first + row), out + row * row_bytes);
  };
  return tensor;
}

}  // namespace infer
