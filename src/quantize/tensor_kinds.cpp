#include "quantize/tensor_kinds.h"

#include <algorithm>
#include <string_view>

namespace infer {
namespace {

/// These have two axes, but stay in F32: routers and small mixing matrices, and what is no matrix to multiply by.
constexpr std::string_view kAlwaysSingle[] = {"position_embd.weight",
                                              "ffn_gate_inp.weight",
                                              "ffn_gate_inp_shexp.weight",
                                              "conv1d.weight",
                                              "conv.weight",
                                              "norm.weight",
                                              "_clip.weight",
                                              "_query.weight",
                                              "attn_rel_bias.weight",
                                              "_ape.weight",
                                              "_fn.weight",
                                              "_coef.weight",
                                              "altup_router.weight",
                                              "ple_norm_key.weight",
                                              "token_types.weight",
                                              "cls.weight",
                                              "cls.output.weight",
                                              "patch_embd.weight",
                                              "mm.input_projection.weight"};

}  // namespace

bool is_table_of_experts(const Tensor& tensor) {
  return tensor.encoding == Encoding::i32 && tensor.name.ends_with("_tid2eid.weight");
}

bool is_matrix(const Tensor& tensor) {
  const auto is_it = [&](std::string_view name) { return tensor.name.ends_with(name); };
  return tensor.shape.size() >= 2 && is_it(".weight") && !is_table_of_experts(tensor) &&
         std::ranges::none_of(kAlwaysSingle, is_it);
}

bool is_trained_rounded(const Tensor& tensor) {
  return tensor.encoding == Encoding::mxfp4 && tensor.name.ends_with("_exps.weight");
}

bool is_steering(const Tensor& tensor) {
  constexpr std::string_view kParts[] = {"per_layer_model_proj", "altup",          "laurel", ".loop_",
                                         ".indexer.q_proj",      ".indexer.k_proj"};
  return std::ranges::any_of(kParts,
                             [&](std::string_view part) { return tensor.name.find(part) != std::string::npos; });
}

}  // namespace infer
