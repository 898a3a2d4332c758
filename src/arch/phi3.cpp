// Phi-3, 3.5 and 4: fused projections, and LongRoPE over a part of each head.
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/network.h"

namespace infer {
namespace {

constexpr RotaryOptions kPhi3Rotary = {.may_be_partial = true, .may_be_long = true};

void take_phi3_matrices(Importer& importer) {
  importer.take("layers.#.self_attn.qkv_proj", "blk.#.attn_qkv");
  importer.take("layers.#.mlp.gate_up_proj", "blk.#.ffn_up");
}

void import_phi3(Importer& importer) {
  importer.assume(R"({"rms_norm_eps": 1e-5})");
  import_llama_like(importer, take_phi3_matrices, kPhi3Rotary);
  import_window(importer);
}

Value build_phi3(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::halves, kPhi3Rotary);
  const size_t window = net.count("attention.sliding_window", 0);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    x = net.add_linear("attn_output", net.attend(net.rotate(projected, heads, rope), heads, {window}), x);
    x = net.add_linear("ffn_down", net.gated(net.rms_norm("ffn_norm", x), Activation::silu), x);
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family phi3_family() {
  return {.name = "phi3",
          .model_types = {"phi3"},
          .import = import_phi3,
          .build = build_phi3,
          .take_matrices = take_phi3_matrices,
          .ignored_by_llama_cpp = {"attention.sliding_window"}};
}

}  // namespace infer
