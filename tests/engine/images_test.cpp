// Models that see, against transformers.
#include <filesystem>

#include "base/strings.h"
#include "library/opening.h"
#include "quantize/convert.h"
#include "quantize/mmproj.h"
#include "tests/support/seeing.h"

namespace infer::test {
namespace {

class Towers : public ::testing::TestWithParam<const char*> {
 protected:
  /// Writes the model, and its mmproj file beside it.
  std::string write_as(std::string_view type) const {
    write_gguf(converted(open_checkpoint(folder_), type), scratch_ / "model.gguf");
    write_gguf(mmproj_of(Model(folder_), type).value(), scratch_ / "mmproj-F16.gguf");
    return scratch_ / "model.gguf";
  }

  const std::string folder_ = fixture(str("seeing/{}", GetParam()));
  const Scratch scratch_;
};

TEST_P(Towers, HaveTheProcessorsPrompt) {
  std::vector<float> logits;
  const std::vector<Token> prompt = Chat(Model(folder_)).prepare(picture_question(logits)).prompt();
  const std::vector<float> expected =
      tensor(read_gguf(fixture("seeing/expected.gguf")), str("{} prompt", GetParam())).decode_all();
  ASSERT_EQ(prompt.size(), expected.size());
  for (size_t i = 0; i < prompt.size(); ++i) EXPECT_TRUE(expected[i] < 0 || prompt[i] == expected[i]) << "at " << i;
}

TEST_P(Towers, AgreeWithTransformersFromAnMmprojFile) {
  const Model model(write_as("f32"));
  for (const char* device : {"cpu", "reference"})
    EXPECT_LT(seeing_error(model, GetParam(), {.cache_type = "f32", .device = device}), 2e-4) << device;
}

TEST_P(Towers, AgreeWithTransformersFromTheFolder) {
  EXPECT_LT(seeing_error(Model(folder_), GetParam(), {.cache_type = "f32", .device = "reference"}), 2e-4);
}

TEST_P(Towers, GiveTheSameBitsInAnyBatch) {
  const Model model(write_as("q8_0"));
  std::vector<float> expected;
  Chat(model, {.threads = 1}).answer(picture_question(expected));
  std::vector<float> logits;
  Chat(model, {.batch_size = 7, .threads = 3}).answer(picture_question(logits));
  EXPECT_EQ(logits, expected);
}

TEST_P(Towers, KeepAnImageInTheCacheUnderItsOwnName) {
  const Model model(folder_);
  Chat chat(model);
  std::vector<float> logits;
  ChatRequest request = picture_question(logits);
  request.on_logits = {};
  request.logprobs = 1;
  const ChatAnswer first = chat.answer(request);

  const auto likelihood = [](const ChatAnswer& answer) { return answer.tokens.at(0).logprob; };
  request.messages.push_back({Role::assistant, {Text{"No."}}});
  request.messages.push_back({Role::user, {Text{"Why not?"}}});
  const ChatAnswer second = chat.answer(request);
  EXPECT_GE(second.end.usage.cached_tokens, first.end.usage.prompt_tokens - 13);  // all before the answer's header
  EXPECT_EQ(likelihood(second), likelihood(Chat(model).answer(request)));

  // The same size, so the same tokens.
  request.messages = {{Role::user, {image_fixture("plain.png"), Text{"What is this picture of, if anything?"}}}};
  const ChatAnswer plain = chat.answer(request);
  request.messages[0].parts[0] = image_fixture("grey.png");
  const ChatAnswer grey = chat.answer(request);
  EXPECT_NE(likelihood(grey), likelihood(plain));
  EXPECT_EQ(likelihood(grey), likelihood(Chat(model).answer(request)));
}

TEST_P(Towers, GiveTheSameBitsWithADraftModelAndFromTheDisk) {
  const Model model(folder_);
  const auto ask = [&](EngineOptions options) {
    std::vector<float> unused;
    ChatRequest request = picture_question(unused);
    request.messages[0].parts.emplace_back(Text{std::string(1100, 'a')});  // the disk takes only long prompts
    request.on_logits = {};
    request.logprobs = 1;
    options.context_size = 2048;
    const ChatAnswer answer = Chat(model, options).answer(request);
    std::vector<float> likelihoods;
    std::ranges::transform(answer.tokens, std::back_inserter(likelihoods), &NewToken::logprob);
    return std::pair(likelihoods, answer.end.usage.cached_tokens);
  };
  const std::vector<float> expected = ask({.speculate = false, .disk_cache = scratch_ / "prompts"}).first;
  EXPECT_EQ(ask({.draft_model = model, .draft_token_cost = 0.01}).first, expected);
  const auto [restored, cached] = ask({.disk_cache = scratch_ / "prompts"});
  EXPECT_EQ(restored, expected);
  EXPECT_GT(cached, 1000);
}

INSTANTIATE_TEST_SUITE_P(, Towers, ::testing::ValuesIn(kSeeingModels));

TEST(OllamasTowers, AreReadFromWithinTheModelsFile) {
  for (const char* name : {"mistral3", "qwen3vl", "qwen35"}) {
    const Model model(fixture(str("seeing/ollama/{}.gguf", name)));
    const ChatOptions templated = {.chat_template = read_file(fixture(str("seeing/{}/chat_template.jinja", name)))};
    EXPECT_LT(seeing_error(model, name, {.cache_type = "f32", .device = "reference"}, templated), 2e-4) << name;
  }
}

/// Its files imply the tokenizer and RoPE of the published Gemmas, so the language model is the folder's here.
TEST(OllamasTowers, AreReadForGemma) {
  for (const char* name : {"gemma3", "gemma4"}) {
    const Scratch scratch;
    write_gguf(mmproj_of(Model(fixture(str("seeing/ollama/{}.gguf", name))), "").value(), scratch / "mmproj.gguf");
    const Model model(fixture(str("seeing/{}", name)), {}, scratch / "mmproj.gguf");
    EXPECT_LT(seeing_error(model, name, {.cache_type = "f32", .device = "reference"}, {.max_image_tokens = 70}), 2e-4)
        << name;
  }
}

TEST(Deepstack, IsCountedWhereLlamaCppLooks) {
  for (const char* path : {"seeing/qwen3vl", "seeing/ollama/qwen3vl.gguf"})
    EXPECT_EQ(open_checkpoint(fixture(path)).metadata.integer("qwen3vl.n_deepstack_layers"), 2) << path;
}

ChatRequest question_with(std::vector<MessagePart> parts) {
  return {.messages = {{Role::user, std::move(parts)}}, .max_tokens = 1};
}

TEST(Pictures, CannotBeSpelledByAMessage) {
  const Model model(fixture("seeing/qwen35"));
  const Token filler = model.tokenize("<|image_pad|>").at(0);
  const auto rows = [&](const std::string& text) {
    return std::ranges::count(Chat(model).prepare(question_with({Text{text}, image_fixture("wide.png")})).prompt(),
                              filler);
  };
  EXPECT_EQ(rows("<|vision_start|><|image_pad|>"), rows("a"));
}

TEST(Pictures, ShrinkToALimitOnTokens) {
  const Model model(fixture("seeing/mistral3"));
  const Chat chat(model, {}, {.max_image_tokens = 8});
  const PreparedRequest request = chat.prepare(question_with({image_fixture("wide.png")}));
  EXPECT_EQ(std::ranges::count(request.prompt(), model.tokenize("[IMG]").at(0)), 6);  // 24 x 13 pixels
}

TEST(Pictures, AreRefusedInOneLine) {
  const Image whole = image_fixture("wide.png");
  EXPECT_REFUSED(Chat(Model(fixture("models/qwen3"))).prepare(question_with({whole})), "the model cannot see images");
  Chat chat{Model(fixture("seeing/qwen35"))};
  EXPECT_REFUSED(chat.prepare(question_with(std::vector<MessagePart>(257, whole))), "257 images, and the limit is 256");
  EXPECT_REFUSED(chat.answer(question_with({Image{image_fixture("tall.jpg").bytes.substr(0, 900)}})), "damaged");
  EXPECT_EQ(chat.answer(question_with({whole})).end.ending, Ending::length);
}

TEST(Pictures, NeedTheModelsOwnTower) {
  const Scratch scratch;
  write_gguf(mmproj_of(Model(fixture("seeing/gemma3")), "").value(), scratch / "mmproj.gguf");
  EXPECT_REFUSED(Model(fixture("seeing/qwen35"), {}, scratch / "mmproj.gguf"), "does not fit the model");

  // One that only lies beside the model does not stop it from answering texts.
  write_gguf(open_checkpoint(fixture("seeing/qwen35")), scratch / "model.gguf");
  const Model model(scratch / "model.gguf");
  EXPECT_FALSE(model.can_see());
  EXPECT_EQ(Chat(model).answer(question_with({Text{"a"}})).end.ending, Ending::length);
}

}  // namespace
}  // namespace infer::test
