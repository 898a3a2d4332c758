// Qwen 1.5, 2 and 2.5: Llama with biases on the query, key and value projections.
#include "arch/family.h"
#include "arch/llama_like.h"
#include "arch/network.h"

namespace infer {
namespace {

void import_qwen2(Importer& importer) { import_llama_like(importer); }

Value build_qwen2(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::halves);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    x = net.add_linear("attn_output", net.attend(net.rotate(projected, heads, rope), heads), x);
    x = net.add_linear("ffn_down", net.gated(net.rms_norm("ffn_norm", x), Activation::silu), x);
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family qwen2_family() { return {"qwen2", {"qwen2"}, import_qwen2, build_qwen2}; }

}  // namespace infer
