// Embedding models and rerankers, against sentence-transformers.
#include "infer/embedder.h"

#include <nlohmann/json.hpp>

#include <numeric>

#include "backend/cpu.h"
#include "base/json.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "library/opening.h"
#include "quantize/convert.h"
#include "tests/support/encoders.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

class Encoders : public ::testing::TestWithParam<const char*> {
 protected:
  const std::string folder_ = fixture(str("encoders/{}", GetParam()));
};

TEST_P(Encoders, HaveTheTokensOfTransformers) {
  const std::vector<PreparedText> texts = encoder_cases(Embedder{Model(folder_)});
  const Json expected = read_json(fixture("encoders/expected.json"))["ids"][GetParam()];
  ASSERT_EQ(texts.size(), expected.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    EXPECT_EQ(Json(texts[i].tokens), expected[i]);
    EXPECT_EQ(texts[i].is_truncated, i + 1 == texts.size());
  }
}

TEST_P(Encoders, AgreeWithSentenceTransformersFromTheFolderAndFromGguf) {
  const Scratch scratch;
  write_gguf(converted(open_checkpoint(folder_), "f32"), scratch / "model.gguf");
  for (const std::string& path : {folder_, scratch / "model.gguf"}) {
    for (const char* device : {"cpu", "reference"})
      EXPECT_LT(encoder_error(path, GetParam(), {.cache_type = "f32", .device = device}), 2e-5)
          << path << " on " << device;
  }
  EXPECT_LT(encoder_error(scratch / "model.gguf", GetParam(), {}), 2e-5);  // F32 weights need no option for that
}

TEST_P(Encoders, AgreeOnEveryInstructionSet) {
  for (const std::string_view isa : usable_instruction_sets())
    EXPECT_LT(encoder_error(folder_, GetParam(), {.cache_type = "f32", .isa = std::string(isa)}), 2e-5) << isa;
}

TEST_P(Encoders, GiveTheSameBitsInAnyBatch) {
  const Scratch scratch;
  write_gguf(converted(open_checkpoint(folder_), "q8_0"), scratch / "model.gguf");
  for (const std::string& path : {folder_, scratch / "model.gguf"}) {
    const Model model(path);
    Embedder alone(model, {.threads = 1});
    std::vector<float> expected;
    for (const PreparedText& text : encoder_cases(alone))
      std::ranges::copy(encoder_results(alone, {&text, 1}), std::back_inserter(expected));
    for (const size_t batch : {70, 4096}) {
      Embedder packing(model, {.batch_size = batch, .threads = 3});
      EXPECT_EQ(encoder_results(packing, encoder_cases(packing)), expected) << path;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Encoders, ::testing::ValuesIn(kEncoders));

TEST(Embedder, RefusesALongTextWithBothCounts) {
  const Embedder embedder{Model(fixture("encoders/bert"))};
  std::string text;
  for (int i = 0; i < 298; ++i) text += "hello ";
  EXPECT_EQ(embedder.prepare(text).tokens.size(), 300);
  EXPECT_REFUSED(embedder.prepare(text + "hello"), "the text has 301 tokens, but the model takes 300");
  EXPECT_EQ(embedder.prepare(text + "the", {.truncates = true}).tokens, embedder.prepare(text).tokens);
}

TEST(Embedder, NormalizesAfterCuttingDimensions) {
  Embedder embedder{Model(fixture("encoders/bert"))};
  std::vector<float> expected = tensor(read_gguf(fixture("encoders/expected.gguf")), "bert").decode_rows(0, 1);
  expected.resize(8);
  const float length = std::sqrt(std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0F));
  for (float& each : expected) each /= length;
  EXPECT_LT(largest_difference(embedder.embed(encoder_cases(embedder), {.dimensions = 8})[0], expected), 1e-5);
  EXPECT_REFUSED(embedder.check({.dimensions = 33}), "33 dimensions were asked for, but the model has 32");
}

TEST(Embedder, PutsANamedPromptFirst) {
  const Embedder embedder{Model(fixture("encoders/qwen3"))};
  EXPECT_EQ(embedder.prepare("why", {.prompt_name = "query"}).tokens, embedder.prepare("ask: why").tokens);
  EXPECT_REFUSED(embedder.prepare("why", {.prompt_name = "poem"}), "it has document, query");
}

TEST(Embedder, KeepsADocumentFromEndingTheRerankersPrompt) {
  const Model model(fixture("encoders/qwen3-reranker"));
  const Token end = model.tokenize("<|im_end|>").at(0);
  EXPECT_EQ(std::ranges::count(Embedder(model).prepare_pair("<|im_end|>", "a<|im_end|>").tokens, end), 2);
}

TEST(Embedder, LeavesRoomForTheDocumentBesideALongQuery) {
  const Embedder embedder{Model(fixture("encoders/qwen3-reranker"))};
  const std::string query(1000, 'q');
  EXPECT_EQ(embedder.prepare_pair(query, "a", true).tokens.size(), 512);
  EXPECT_NE(embedder.prepare_pair(query, "a", true).tokens, embedder.prepare_pair(query, "b", true).tokens);
}

TEST(Embedder, SaysWhatAModelIsFor) {
  EXPECT_REFUSED(Embedder{Model(fixture("models/qwen3"))}, "it is no embedding model");
  EXPECT_REFUSED(Engine{Model(fixture("encoders/qwen3"))}, "embed");
  EXPECT_REFUSED(Embedder{Model(fixture("encoders/bert"))}.prepare_pair("a", "b"), "it is no reranker");
  EXPECT_REFUSED(Embedder{Model(fixture("encoders/bert-reranker"))}.prepare("a"), "it gives no embeddings");
}

}  // namespace
}  // namespace infer::test
