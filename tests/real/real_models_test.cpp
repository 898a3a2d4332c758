// Published models against transformers.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "formats/gguf.h"
#include "hub/hub.h"
#include "library/opening.h"
#include "quantize/convert.h"
#include "tests/real/downloaded.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

class RealModels : public Downloaded {
 protected:
  Request greedy(const Model& model) const {
    const std::vector<Message> messages = {{"user", answer_["prompt"]}};
    return {.prompt = model.has_chat_template() ? model.chat_prompt(messages) : model.tokenize(messages[0].content),
            .sampling = {.temperature = 0},
            .max_tokens = answer_["tokens"].size()};
  }

  void expect_transformers_answer(const Model& model) const {
    EXPECT_EQ(greedy(model).prompt, answer_["prompt_tokens"].get<std::vector<Token>>());
    const Outcome outcome = run_alone(model, greedy(model), {.cache_type = "f32"});
    EXPECT_EQ(outcome.text, answer_["text"].get<std::string>());
    std::vector<float> kept;
    const size_t stride = answer_["stride"];
    for (size_t i = 0; i < outcome.logits.size(); ++i) {
      if (i % model.vocabulary_size() % stride == 0) kept.push_back(outcome.logits[i]);
    }
    EXPECT_LT(largest_difference(kept, tensor(read_gguf(fixture("real_answers.gguf")), GetParam()).decode_all()), 2e-3);
  }

  Model converted_to(std::string_view type) const {
    write_gguf(converted(open_checkpoint(folder_), type), scratch_ / "model.gguf");
    return Model(scratch_ / "model.gguf");
  }

  const Json answer_ = read_json(fixture("real_answers.json"))[GetParam()];
  Scratch scratch_;
};

TEST_P(RealModels, MatchTransformersFromTheFolder) { expect_transformers_answer(Model(folder_)); }

TEST_P(RealModels, MatchTransformersFromGguf) { expect_transformers_answer(converted_to("f32")); }

TEST_P(RealModels, GiveTheSameBitsForAnyThreadsAndBatchSize) {
  for (const Model& model : {Model(folder_), converted_to("q8_0")}) {
    Request request = greedy(model);
    request.max_tokens = 3;
    const Outcome first = run_alone(model, request);
    for (const size_t threads : {1, 2, 3}) {
      for (const size_t batch : {1, 7, 512}) {
        EXPECT_TRUE(run_alone(model, request, {.batch_size = batch, .threads = threads}) == first)
            << threads << " " << batch;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Hub, RealModels,
                         ::testing::Values("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"));

}  // namespace
}  // namespace infer::test
