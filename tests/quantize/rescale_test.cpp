#include "quantize/rescale.h"

#include "base/format.h"
#include "formats/gguf.h"
#include "quantize/convert.h"
#include "quantize/corpus.h"
#include "quantize/tensor_kinds.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer {
namespace {

class Rescaling : public ::testing::TestWithParam<const char*> {
 protected:
  Checkpoint rescaled_but_for(std::string_view fixed) {
    std::set<std::string> free;
    for (const Tensor& tensor : loaded_.checkpoint.tensors) {
      if (is_matrix(tensor) && tensor.name != fixed) free.insert(tensor.name);
    }
    return rescaled(loaded_, measure_importance(loaded_.network.graph, corpus_.chunks(), machine_, quiet_), free);
  }

  float change_of(const Checkpoint& result, std::string_view name) const {
    return test::largest_difference(test::tensor(result, name).decode_all(),
                                    test::tensor(loaded_.checkpoint, name).decode_all());
  }

  const Progress quiet_ = [](std::string_view /*what*/, uint64_t /*done*/, uint64_t /*total*/) {};
  Model model_{test::fixture(str("models/{}", GetParam()))};
  const LoadedModel& loaded_ = *internals(model_);
  Corpus corpus_ = cut_up(model_, "Loud inputs coarsen their neighbours when an engine rounds them.", 32, 1, false);
  Machine machine_{1};
  test::Scratch scratch_;
};

TEST_P(Rescaling, ChangesTheWeightsButNotTheLogits) {
  const Checkpoint result = rescaled_but_for("");
  EXPECT_GT(change_of(result, "blk.1.ffn_up.weight"), 0.01);
  EXPECT_GT(change_of(result, "blk.0.attn_norm.weight"), 0.01);
  write_gguf(converted(result, ""), scratch_ / "rescaled.gguf");
  const auto logits = [&](const Model& model) {
    return test::run_alone(model, {.prompt = corpus_.tokens, .max_tokens = 0}, {.cache_type = "f32"}).logits;
  };
  EXPECT_LT(test::largest_difference(logits(Model(scratch_ / "rescaled.gguf")), logits(model_)), 2e-4);
}

TEST_P(Rescaling, LeavesAFixedMatrixAndWhatSharesItsInput) {
  const Checkpoint result = rescaled_but_for("blk.1.ffn_up.weight");
  for (const char* name : {"blk.1.ffn_up.weight", "blk.1.ffn_norm.weight", "blk.1.ffn_down.weight"})
    EXPECT_EQ(change_of(result, name), 0) << name;
}

INSTANTIATE_TEST_SUITE_P(Families, Rescaling, ::testing::Values("llama", "qwen2", "qwen3", "gpt2"));

}  // namespace
}  // namespace infer
