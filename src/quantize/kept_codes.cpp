#include "quantize/kept_codes.h"

#include <algorithm>

#include "formats/packed/code_blocks.h"
#include "formats/tensor_names.h"
#include "kernels/blocks/group_blocks.h"

namespace infer {
namespace {

constexpr size_t kRowsCompared = 64;

void for_each_block(const Tensor& matrix, size_t first, size_t count, const auto& work) {
  std::vector<std::byte> bytes(count * matrix.row_bytes());
  matrix.read_rows(first, count, bytes.data());
  const size_t step = info(matrix.encoding).block_bytes;
  for (size_t at = 0; at < bytes.size(); at += step) work(packed::read_block(matrix.encoding, &bytes[at]));
}

std::vector<blocks::NVFP4Wide> wide_blocks(const Tensor& matrix, size_t first, size_t count) {
  std::vector<blocks::NVFP4Wide> all(count * matrix.columns() / blocks::NVFP4Wide::kWeights);
  matrix.read_rows(first, count, reinterpret_cast<std::byte*>(all.data()));
  return all;
}

bool may_have_scale(const std::string& module) {
  constexpr std::string_view kKinds[] = {
      "attn_q",        "attn_k",      "attn_v",        "attn_output",    "ffn_gate",     "ffn_up",        "ffn_down",
      "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"};
  return layer_in(module) && std::ranges::count(kKinds, module.substr(module.rfind('.') + 1)) > 0;
}

}  // namespace

std::optional<std::pair<Tensor, Tensor>> with_scale_apart(const Tensor& matrix) {
  const std::string module = matrix.name.substr(0, matrix.name.rfind('.'));
  if (matrix.encoding != Encoding::nvfp4_wide || !may_have_scale(module)) return std::nullopt;
  const size_t height = matrix.shape[matrix.shape.size() - 2];
  std::vector<float> scales;
  for (size_t row = 0; row < matrix.rows(); ++row) {
    for (const blocks::NVFP4Wide& block : wide_blocks(matrix, row, 1)) {
      if (scales.size() == row / height) scales.push_back(block.scale);
      if (block.scale != scales.back()) return std::nullopt;
    }
  }
  for (float& scale : scales) scale = scale < 0 ? -1 / scale : scale;
  const auto read = [matrix](size_t first, size_t count, std::byte* out) {
    for (const blocks::NVFP4Wide& block : wide_blocks(matrix, first, count))
      out = std::copy_n(reinterpret_cast<const std::byte*>(&block.narrow), sizeof block.narrow, out);
  };
  return std::pair{Tensor{matrix.name, matrix.shape, Encoding::nvfp4, nullptr, read},
                   Tensor::of_floats(module + ".scale", {scales.size()}, scales)};
}

std::optional<Tensor> with_same_codes(const Tensor& matrix, std::span<const Encoding> encodings) {
  if (!packed::is_group_encoding(matrix.encoding)) return std::nullopt;
  std::vector<Encoding> left(encodings.begin(), encodings.end());
  for (size_t row = 0; row < matrix.rows() && !left.empty(); row += kRowsCompared) {
    for_each_block(matrix, row, std::min(kRowsCompared, matrix.rows() - row), [&](const packed::CodeBlock& block) {
      std::erase_if(left, [&](Encoding encoding) { return !block.fits(encoding); });
    });
  }
  if (left.empty()) return std::nullopt;
  return Tensor{matrix.name, matrix.shape, left[0], nullptr,
                [matrix, &layout = info(left[0])](size_t first, size_t count, std::byte* out) {
                  for_each_block(matrix, first, count, [&](const packed::CodeBlock& block) {
                    packed::write_block(block, layout.encoding, out);
                    out += layout.block_bytes;
                  });
                }};
}

}  // namespace infer
