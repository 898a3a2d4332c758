#include "arch/family.h"
#include "base/error.h"

namespace infer {

// clang-format off
#define INFER_FAMILIES(X) \
  X(bert_family) \
  X(deepseek2_family) \
  X(deepseek4_family) \
  X(gemma_embedding_family) \
  X(gemma2_family) \
  X(gemma3_family) \
  X(gemma3n_family) \
  X(gemma4_family) \
  X(glm4moe_family) \
  X(glm5_family) \
  X(gpt2_family) \
  X(gpt_oss_family) \
  X(granite_family) \
  X(granitehybrid_family) \
  X(granitemoe_family) \
  X(inkling2_family) \
  X(inkling2_loop_family) \
  X(lfm2_family) \
  X(lfm2moe_family) \
  X(lfm3_family) \
  X(llama_family) \
  X(minimax_m2_family) \
  X(mistral3_family) \
  X(modern_bert_family) \
  X(muse_glimmer_family) \
  X(nemotron_h_family) \
  X(nemotron_h_moe_family) \
  X(nomic_bert_family) \
  X(phi3_family) \
  X(qwen2_family) \
  X(qwen3_family) \
  X(qwen35_family) \
  X(qwen35moe_family) \
  X(qwen3moe_family) \
  X(qwen3next_family) \
  X(qwen3vl_family) \
  X(qwen3vlmoe_family) \
  X(qwen4_family) \
  X(qwen4exp_family) \
  X(smollm3_family)
// clang-format on

#define INFER_DECLARE(name) Family name();
INFER_FAMILIES(INFER_DECLARE)

const std::vector<Family>& families() {
#define INFER_CALL(name) name(),
  static const std::vector<Family> all = {INFER_FAMILIES(INFER_CALL)};
  return all;
}

const Family& family_named(const Metadata& metadata) {
  const std::string name = metadata.text("general.architecture").value_or("");
  std::vector<std::string_view> known;
  for (const Family& family : families()) {
    if (family.name == name) return family;
    known.push_back(family.name);
  }
  throw Error("the model family {} is not supported; these are: {}", quote(name), join(known, ", "));
}

}  // namespace infer
