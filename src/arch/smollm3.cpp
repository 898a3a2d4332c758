// SmolLM3: Llama, but every fourth layer has no rotary positions.
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/network.h"

namespace infer {
namespace {

constexpr size_t kSmollm3Period = 4;

bool is_rotated(size_t layer) { return (layer + 1) % kSmollm3Period != 0; }

void import_smollm3(Importer& importer) {
  importer.assume(R"({"rope_theta": 2e6, "tie_word_embeddings": true})");
  import_llama_like(importer, take_interleaved_heads);
  const Config& config = importer.config();
  const std::vector<float> rotated = config.numbers("no_rope_layers");
  for (size_t layer = 0; layer < std::min<size_t>(rotated.size(), importer.layers()); ++layer) {
    if ((rotated[layer] != 0) != is_rotated(layer))
      throw config.unsupported("no_rope_layers", "0 for every fourth layer");
  }
  if (rotated.empty() && config.optional_count("no_rope_layer_interval").value_or(kSmollm3Period) != kSmollm3Period)
    throw config.unsupported("no_rope_layer_interval", "4");
}

Value build_smollm3(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::neighbours);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    if (net.is_set_for_layer("attention.rope_pattern", kSmollm3Period)) projected = net.rotate(projected, heads, rope);
    x = net.add_linear("attn_output", net.attend(projected, heads), x);
    x = net.add_linear("ffn_down", net.gated(net.rms_norm("ffn_norm", x), Activation::silu), x);
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family smollm3_family() {
  return {.name = "smollm3",
          .model_types = {"smollm3"},
          .import = import_smollm3,
          .build = build_smollm3,
          .take_matrices = take_interleaved_heads};
}

}  // namespace infer
