#include "base/format.h"
#include "engine/drafts.h"
#include "formats/gguf.h"
#include "quantize/convert.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

using Tokens = std::vector<Token>;

Tokens drafts(Lookup& lookup, const Tokens& tokens) {
  Tokens draft;
  lookup.draft(tokens, lookup.plan(tokens, kLongestDraft).length, draft);
  return draft;
}

Tokens count_up(Token first, Token end) {
  Tokens tokens;
  while (first < end) tokens.push_back(first++);
  return tokens;
}

TEST(Drafts, AreLongerTheLikelierAndCheaperTheyAre) {
  const auto length = [](double chance, double cost) {
    return plan_draft(std::vector<double>(15, chance), cost).length;
  };
  EXPECT_EQ(length(0.2, 0), 0);
  EXPECT_GT(length(0.6, 0), 0);
  EXPECT_GT(length(0.9, 0), length(0.6, 0));
  EXPECT_LT(length(0.9, 0.3), length(0.9, 0));
  EXPECT_EQ(length(1, 0), 15);
  EXPECT_EQ(length(1, 1), 0);
}

TEST(Lookup, FollowsACopyAndGrowsBolder) {
  Tokens tokens = count_up(0, 200);
  Lookup lookup(tokens);
  EXPECT_EQ(drafts(lookup, tokens), Tokens{});
  for (const Token token : count_up(50, 56)) tokens.push_back(token);
  const Tokens early = drafts(lookup, tokens);
  ASSERT_FALSE(early.empty());
  EXPECT_EQ(early, count_up(56, 56 + static_cast<Token>(early.size())));
  for (const Token token : count_up(56, 150)) tokens.push_back(token);
  EXPECT_EQ(drafts(lookup, tokens), count_up(150, 165));
}

TEST(Lookup, StopsDraftingWhereMatchesMislead) {
  Tokens tokens = {1, 2, 3, 100};
  Lookup lookup(tokens);
  size_t drafted = 0;
  for (Token fresh = 101; fresh < 200; ++fresh) {
    for (const Token token : {1, 2, 3}) tokens.push_back(token);
    drafted += drafts(lookup, tokens).empty() ? 0 : 1;
    tokens.push_back(fresh);
  }
  EXPECT_GT(drafted, 0);
  EXPECT_LT(drafted, 10);
}

class Speculation : public ::testing::Test {
 protected:
  /// Checks that the result is the plain one, and returns how many steps it took.
  size_t steps_for(const Request& request, const EngineOptions& options) const {
    const Outcome plain = run_alone(model_, request, {.context_size = options.context_size, .speculate = false});
    Engine engine(model_, options);
    EXPECT_TRUE(run_all(engine, {request}).front() == plain);

    Request again = request;  // over whatever the drafts left in the cache
    again.prompt.insert(again.prompt.end(), plain.tokens.begin(), plain.tokens.end() - 1);
    again.logits_from = again.prompt.size() - 1;
    again.max_tokens = 1;
    EXPECT_TRUE(run_all(engine, {again}).front() == run_alone(model_, again));

    Engine counted(model_, options);
    counted.submit(request);
    size_t steps = 0;
    for (; !counted.idle(); ++steps) counted.step();
    return steps;
  }

  static Request request(Sampling sampling) {
    return {.prompt = count_up(0, 20), .sampling = std::move(sampling), .max_tokens = 300, .ignore_eos = true};
  }

  /// Mostly one token, so that draft tokens are often right and often wrong.
  static Sampling repetitive(uint64_t seed) { return {.logit_bias = {{258, 8}}, .top_p = 1, .min_p = 0, .seed = seed}; }

  Model model_{fixture("models/qwen2.gguf")};
};

TEST_F(Speculation, LookupGivesTheSameTokensAndLogits) {
  EXPECT_LT(steps_for(request({.temperature = 0}), {}), 300);
  for (const uint64_t seed : {1, 2, 3}) EXPECT_LT(steps_for(request(repetitive(seed)), {}), 250);
  EXPECT_LT(steps_for(request(repetitive(4)), {.context_size = 130, .batch_size = 3}), 110);
}

TEST_F(Speculation, AnAnswerCanEndInsideADraft) {
  Request stopped = request({.logit_bias = {{258, 1000}}});
  stopped.stop = {join(std::vector<std::string>(37, "the"), " ")};
  EXPECT_LT(steps_for(stopped, {}), 20);
}

TEST_F(Speculation, ADraftModelGivesTheSameTokensAndLogits) {
  const Scratch scratch;
  write_gguf(converted(read_gguf(fixture("models/qwen2.gguf")), "q8_0"), scratch / "draft.gguf");
  write_gguf(converted(read_gguf(fixture("models/qwen2.gguf")), "f32"), scratch / "large.gguf");
  model_ = Model(scratch / "large.gguf");  // so that the draft is cheap enough to be used
  const Request sampled = request({.repeat_penalty = 1.3F, .temperature = 1.5, .seed = 1});
  EXPECT_LT(steps_for(sampled, {.draft_model = Model(scratch / "draft.gguf")}), steps_for(sampled, {}) - 50);

  Request past_its_context = sampled;  // and it drafts badly
  past_its_context.max_tokens = 340;
  steps_for(past_its_context, {.draft_model = Model(fixture("models/gpt2.gguf"))});
}

TEST_F(Speculation, ADraftModelWithAnotherVocabularyIsRefused) {
  const Scratch scratch;
  const Model other(changed_model(scratch, "qwen2", R"({"model": {"vocab": {"A": 33, "B": 32}}})", "tokenizer.json"));
  EXPECT_REFUSED(Engine(model_, {.draft_model = other}), "another vocabulary");
}

}  // namespace
}  // namespace infer::test
