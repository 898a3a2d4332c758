// Modules with a `weight_scale` for each tile of their matrix, as compressed-tensors, FP8 and Model Optimizer have.
#pragma once

#include "formats/packed/unpacker.h"

namespace infer::packed {

/// What any module may have. Its shapes tell which it does.
struct Schemes {
  std::vector<uint32_t> bits;
  std::vector<uint32_t> heights = {1};
  std::vector<uint32_t> widths;

  void add_block(const Config& settings, std::string_view key);
};

// Each takes the scales of the module, and gives it its weight.

/// The matrix has its shape, bits and codes. Without zero points, the middle code stands for zero.
void add_integers(Unpacker& unpacker, CodeMatrix matrix, const Schemes& schemes);
/// Of signed integers or E4M3.
void add_bytes(Unpacker& unpacker, const Tensor& bytes, const Schemes& schemes);
/// Two in a byte: NVFP4 if the scales are E4M3, and else MXFP4. `whole` is as nvfp4_matrix() takes it.
void add_e2m1(Unpacker& unpacker, const Tensor& pairs, float whole);

/// A number that is finite and above zero.
float take_scalar(Unpacker& unpacker, std::string_view name);

/// Those that are for engines which round activations or the KV cache.
void drop_activation_scales(Unpacker& unpacker);

}  // namespace infer::packed
