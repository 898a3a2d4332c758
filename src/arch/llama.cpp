// Llama 2 and 3, Mistral, Mixtral and SmolLM.
#include "arch/experts.h"
#include "arch/family.h"
#include "arch/llama_like.h"

namespace infer {
namespace {

void import_llama(Importer& importer) {
  const std::string type = *importer.config().text("model_type");
  if (type == "mistral") importer.assume(R"({"sliding_window": 4096})");
  if (type == "mixtral")
    importer.assume(R"({"rope_theta": 1e6, "rms_norm_eps": 1e-5, "num_local_experts": 8, "num_experts_per_tok": 2})");
  import_llama_like(importer, take_interleaved_heads);
  if (type != "llama") import_window(importer);
  if (type != "mixtral") return;
  importer.copy_count("num_experts_per_tok", "expert_used_count");
  for (const char* module : {"block_sparse_moe", "mlp"}) {
    import_experts(importer, importer.config().count("num_local_experts"),
                   {str("{}.experts", module), "w1", "w3", "w2"});
  }
}

Value build_llama(Network& net) {
  const Heads heads = net.heads();
  const auto rope = read_rope(net, heads.size, Pairing::neighbours);
  const size_t window = net.count("attention.sliding_window", 0);

  Value x = net.embed_tokens();
  net.for_each_layer([&] {
    const QueryKeyValue projected = net.project_heads(net.rms_norm("attn_norm", x), heads);
    x = net.add_linear("attn_output", net.attend(net.rotate(projected, heads, rope), heads, {window}), x);
    x = add_feed_forward(net, net.rms_norm("ffn_norm", x), x);
  });
  return net.logits(net.rms_norm("output_norm", x));
}

}  // namespace

Family llama_family() {
  return {.name = "llama",
          .model_types = {"llama", "mistral", "mixtral"},
          .import = import_llama,
          .build = build_llama,
          .take_matrices = take_interleaved_heads,
          .multimodal_types = {"idefics3", "smolvlm"},
          .ignored_by_llama_cpp = {"attention.sliding_window"},
          .use = Family::Use::text_or_vectors};
}

}  // namespace infer
