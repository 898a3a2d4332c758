// Published embedding models, a reranker and a model that sees.
#include "tests/real/downloaded.h"
#include "tests/support/encoders.h"
#include "tests/support/seeing.h"

namespace infer::test {
namespace {

class Encoded : public Downloaded {
 protected:
  const Json ids_ = read_json(fixture("real_encodings.json"))[GetParam()];
  const std::vector<float> expected_ = tensor(read_gguf(fixture("real_encodings.gguf")), GetParam()).decode_all();
};

class RealEncoders : public Encoded {};

TEST_P(RealEncoders, MatchSentenceTransformers) {
  Embedder embedder{Model(folder_)};
  const std::vector<PreparedText> texts = encoder_cases(embedder);
  for (size_t i = 0; i < texts.size(); ++i) EXPECT_EQ(Json(texts[i].tokens), ids_[i]);
  EXPECT_LT(largest_difference(encoder_results(embedder, texts), expected_), 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Hub, RealEncoders,
                         ::testing::Values("sentence-transformers/all-MiniLM-L6-v2",
                                           "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
                                           "cross-encoder/ms-marco-MiniLM-L6-v2"));

class RealTowers : public Encoded {};

TEST_P(RealTowers, MatchTransformers) {
  constexpr size_t kStride = 199;
  std::vector<float> logits;
  Chat chat(Model(folder_), {.cache_type = "f32"}, {.max_image_tokens = 64});
  const PreparedRequest request =
      chat.prepare({.messages = {{Role::user, {image_fixture("wide.png"), Text{"Describe it."}}}},
                    .sampling = {.temperature = 0},
                    .max_tokens = 12,
                    .on_logits = [&](size_t /*position*/, std::span<const float> row) {
                      for (size_t i = 0; i < row.size(); i += kStride) logits.push_back(row[i]);
                    }});
  std::vector<Token> tokens = request.prompt();
  std::ranges::transform(chat.answer(request).tokens, std::back_inserter(tokens), &NewToken::token);
  EXPECT_EQ(Json(tokens), ids_);
  ASSERT_GE(logits.size(), expected_.size());
  EXPECT_LT(largest_difference(std::span(logits).last(expected_.size()), expected_), 2e-3);
}

INSTANTIATE_TEST_SUITE_P(Hub, RealTowers, ::testing::Values("HuggingFaceTB/SmolVLM-256M-Instruct"));

}  // namespace
}  // namespace infer::test
