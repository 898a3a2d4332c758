// Ministral 3 and Devstral 2: Llama whose queries grow with each original context that the position has passed.
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/network.h"

namespace infer {
namespace {

void import_mistral3(Importer& importer) {
  importer.assume(R"({"head_dim": 128, "rms_norm_eps": 1e-5})");
  import_llama_like(importer, take_interleaved_heads);
  import_window(importer);
  const std::optional<Config> rotary = importer.config().section("rope_parameters");
  if (!rotary) throw importer.config().unsupported("rope_parameters", "an object");
  importer.set("attention.temperature_scale", static_cast<float>(rotary->required_number("llama_4_scaling_beta")));
  importer.set("rope.scaling.original_context_length", rotary->count("original_max_position_embeddings"));
}

Value build_mistral3(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::neighbours);
  if (2 * rope->frequencies.size() != heads.size) throw Error("this family's RoPE must rotate whole heads");
  const auto growing = std::make_shared<RopeParameters>(*rope);
  growing->growth = static_cast<float>(net.number("attention.temperature_scale", 0));
  growing->original_context = net.count("rope.scaling.original_context_length", net.count("context_length"));
  const size_t window = net.count("attention.sliding_window", 0);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    projected.queries = net.add(Rope{projected.queries, heads.size, growing});
    projected.keys = net.add(Rope{projected.keys, heads.size, rope});
    x = net.add_linear("attn_output", net.attend(projected, heads, {window}), x);
    x = net.add_linear("ffn_down", net.gated(net.rms_norm("ffn_norm", x), Activation::silu), x);
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family mistral3_family() {
  return {.name = "mistral3",
          .model_types = {"ministral3"},
          .import = import_mistral3,
          .build = build_mistral3,
          .take_matrices = take_interleaved_heads,
          .multimodal_types = {"mistral3"},
          .ignored_by_llama_cpp = {"attention.sliding_window"}};
}

}  // namespace infer
