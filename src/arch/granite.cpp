// Granite: Llama with four multipliers.
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/network.h"

namespace infer {
namespace {

void import_granite(Importer& importer) {
  importer.assume(
      R"({"embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1})");
  import_llama_like(importer, take_interleaved_heads);
  importer.copy_number("embedding_multiplier", "embedding_scale");
  importer.copy_number("attention_multiplier", "attention.scale");
  importer.copy_number("residual_multiplier", "residual_scale");
  importer.copy_number("logits_scaling", "logit_scale");
}

Value build_granite(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::neighbours);
  const bool rotates = net.metadata().flag(net.key("rope.scaling.finetuned")).value_or(true);
  const auto given = [&](std::string_view name) {
    return net.number(name) == 0 ? std::nullopt : std::optional(net.number(name));
  };
  const double branch = given("residual_scale").value_or(1);

  Value x = net.embed_tokens(given("embedding_scale").value_or(1));
  net.for_each_layer([&] {
    QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    if (rotates) projected = net.rotate(projected, heads, rope);
    x = net.add_linear("attn_output", net.attend(projected, heads, {.scale = given("attention.scale")}), x, branch);
    x = net.add_linear("ffn_down", net.gated(net.rms_norm("ffn_norm", x), Activation::silu), x, branch);
  });
  return net.logits(net.rms_norm("output_norm", x), 1 / given("logit_scale").value_or(1));
}

}  // namespace

Family granite_family() {
  return {.name = "granite",
          .model_types = {"granite"},
          .import = import_granite,
          .build = build_granite,
          .take_matrices = take_interleaved_heads};
}

}  // namespace infer
