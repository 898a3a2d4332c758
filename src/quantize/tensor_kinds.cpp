#include "quantize/tensor_kinds.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace infer {
namespace {

/// These have two axes, but llama.cpp keeps them in F32.
constexpr std::array<std::string_view, 5> kAlwaysSingle = {"position_embd.weight", "ffn_gate_inp.weight",
                                                           "ffn_gate_inp_shexp.weight", "ssm_conv1d.weight",
                                                           "shortconv.conv.weight"};

}  // namespace

bool is_matrix(const Tensor& tensor) {
  const auto is_it = [&](std::string_view name) { return tensor.name.ends_with(name); };
  return tensor.shape.size() >= 2 && is_it(".weight") && std::ranges::none_of(kAlwaysSingle, is_it);
}

bool is_trained_rounded(const Tensor& tensor) {
  return tensor.encoding == Encoding::mxfp4 && tensor.name.ends_with("_exps.weight");
}

}  // namespace infer
