#include "engine/constraint.h"

#include <gmock/gmock.h>

#include "base/format.h"
#include "formats/gguf.h"
#include "tests/support/running.h"
#include "tests/support/testing.h"

namespace infer::test {
namespace {

using ::testing::MatchesRegex;

constexpr std::string_view kPairs = R"(root ::= ("the first value is " [0-9]{1,3} " and the second " [a-c] ";"){3})";

Request constrained(const Model& model, std::string_view grammar, uint64_t seed = 0, const std::string& prompt = "x") {
  return {.prompt = model.tokenize(prompt),
          .sampling = {.seed = seed},
          .constraint = Constraint::of_grammar(model, grammar)};
}

TEST(Constrained, ForcedTokensTakeOneStep) {
  const Model model(fixture("models/llama"));
  Engine engine(model, {.speculate = false});
  engine.submit(constrained(model, R"(root ::= "in the " [ab] " in the end" [cd])"));
  std::vector<std::string> steps;
  std::vector<Token> tokens;
  while (!engine.idle()) {
    steps.emplace_back();
    for (const Update& update : engine.step()) {
      steps.back() += update.text;
      tokens.push_back(*update.token);
    }
  }
  EXPECT_THAT(steps, ::testing::ElementsAre(MatchesRegex("in the [ab]"), MatchesRegex(" in the end[cd]")));
  EXPECT_EQ(tokens, model.tokenize(steps[0] + steps[1]));
}

TEST(Constrained, ResultsDoNotDependOnCompanyOrDrafting) {
  for (const char* family : {"models/llama", "models/qwen35", "models/gemma3"}) {
    const Model model(fixture(family));
    std::vector<Request> requests(4, constrained(model, kPairs));
    for (size_t i = 0; i < requests.size(); ++i) requests[i].sampling.seed = i;
    requests[1].stop = {"second"};
    requests[2].max_tokens = 30;
    Engine engine(model, {.batch_size = 7});
    engine.interleave(2);
    const std::vector<Outcome> together = run_all(engine, requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(together[i], run_alone(model, requests[i])) << family << i;
      EXPECT_EQ(together[i], run_alone(model, requests[i], {.speculate = false})) << family << i;
    }
    EXPECT_THAT(together[0].text, MatchesRegex("(the first value is [0-9]{1,3} and the second [a-c];){3}"));
    EXPECT_EQ(together[0].finish, Finish::stop);
    EXPECT_THAT(together[1].text, MatchesRegex("the first value is [0-9]+ and the "));
    EXPECT_EQ(together[2].tokens.size(), 30);
    EXPECT_EQ(together[2].finish, Finish::length);
  }
}

TEST(Constrained, ThinkingIsFreeAndCannotEndTheAnswer) {
  const Model model(fixture("models/llama"));
  Request request = constrained(model, R"(root ::= "yes")", 0, "<think>\n");
  const Token end = *internals(model)->tokenizer.eos();
  grammar::Matcher matcher = CompiledConstraint::in(*request.constraint).matcher_for(request);
  for (const Token token : model.tokenize("Any <text> </thin.</think>\n\n")) {
    EXPECT_FALSE(matcher.allows(end));
    ASSERT_TRUE(matcher.allows(token));
    matcher.advance(token);
  }
  EXPECT_EQ(matcher.forced_text(), "yes");
  request.max_tokens = 9;
  EXPECT_EQ(run_alone(model, request).finish, Finish::length);
}

TEST(Constrained, SentencePieceAddsNoSpaceToForcedText) {
  const std::optional<std::string> path = test_data("vocab/ggml-vocab-llama-spm.gguf");
  if (!path) GTEST_SKIP() << "the vocabularies are absent";
  const Tokenizer tokenizer(read_gguf(*path).metadata);
  std::vector<std::string_view> pieces(tokenizer.size());
  for (Token token = 0; token < std::ssize(tokenizer); ++token) pieces[token] = tokenizer.piece(token);
  grammar::Grammar rules;
  const grammar::Rule root =
      rules.rule_of({grammar::text("Hello world, good") + rules.repeat(grammar::byte_from('a', 'z'), 1)});
  rules.finish();
  grammar::Matcher matcher(
      std::make_shared<grammar::Language>(rules, std::make_shared<grammar::TokenTrie>(pieces, grammar::Ranges())),
      root);
  std::string text;
  for (const Token token : take_forced_tokens(matcher, tokenizer, 99).taken) text += str("{}|", tokenizer.piece(token));
  EXPECT_EQ(text, "Hello| world|,|") << "' goods' is a token too";
}

TEST(Constrained, OneThatIsTooAmbiguousFailsAlone) {
  const Model model(fixture("models/llama"));
  std::string grammar = "y ::= [ -~]?\nroot ::= ";
  for (int i = 0; i < 100000; ++i) grammar += "y ";
  Engine engine(model);
  const uint64_t bad = engine.submit(constrained(model, grammar + "\"!\""));
  engine.submit({.prompt = {1}, .max_tokens = 50, .ignore_eos = true});
  std::string error;
  size_t tokens = 0;
  while (!engine.idle()) {
    for (const Update& update : engine.step()) {
      error += update.error;
      tokens += update.request == bad ? 0 : 1;
    }
  }
  EXPECT_THAT(error, ::testing::HasSubstr("too ambiguous"));
  EXPECT_EQ(tokens, 50);
}

TEST(Constrained, BadOnesAreRefused) {
  const Model model(fixture("models/llama"));
  EXPECT_REFUSED(Constraint::of_json_schema(model, R"({"type": "integer", "minimum": 2, "maximum": 1})"),
                 "no text can match");
  EXPECT_REFUSED(Constraint::of_json_schema(model, "{"), "not valid JSON");
  EXPECT_REFUSED(Engine(Model(fixture("models/qwen2"))).submit(constrained(model, kPairs)), "another model");
}

TEST(Interleaving, KeepsALongPromptFromHoldingUpAnAnswer) {
  const Model model(fixture("models/llama"));
  Engine engine(model, {.speculate = false});
  engine.interleave(10);
  const uint64_t first = engine.submit({.prompt = {1}, .ignore_eos = true});
  engine.step();
  engine.submit({.prompt = std::vector<Token>(100, 2), .max_tokens = 1});
  for (int step = 1; step <= 10; ++step) {
    const std::span<const Update> updates = engine.step();
    ASSERT_EQ(updates.size(), step < 10 ? 1 : 2);
    EXPECT_EQ(updates[0].request, first);
  }
}

}  // namespace
}  // namespace infer::test
