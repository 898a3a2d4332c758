// The engine's promises on models whose cache cannot rewind, and on the other later families.
#include <thread>

#include "engine/setup.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

Request request(size_t length, size_t max_tokens, uint64_t seed = 0) {
  Request made{.sampling = {.seed = seed}, .max_tokens = max_tokens, .ignore_eos = true, .logits_from = length - 1};
  for (size_t i = 0; i < length; ++i) made.prompt.push_back(static_cast<Token>(i * i * 7 % 250));
  return made;
}

/// Mostly one token, so that draft tokens are often right and often wrong.
Request repetitive() {
  Request made = request(70, 90, 1);
  made.sampling = {.logit_bias = {{258, 7}}, .top_p = 1, .min_p = 0};
  return made;
}

/// The steps, and the tokens that came from the cache.
std::pair<size_t, size_t> effort(Engine& engine, const std::vector<Request>& requests) {
  std::pair<size_t, size_t> totals;
  for (const Request& each : requests) engine.submit(each);
  for (; !engine.idle(); ++totals.first) {
    for (const Update& update : engine.step()) totals.second += update.finish ? update.reused_tokens : 0;
  }
  return totals;
}

class EveryFamily : public ::testing::TestWithParam<const char*> {
 protected:
  Outcome plain(const Request& wanted) const { return run_alone(model_, wanted, {.threads = 1, .speculate = false}); }

  const Model model_{fixture(std::string("models/") + GetParam())};
};

TEST_P(EveryFamily, GivesTheSameBitsForAnyThreadsAndBatchSize) {
  Request all = request(140, 3);
  all.logits_from = 0;
  const Outcome first = plain(all);
  for (const auto& [batch, threads] : {std::pair<size_t, size_t>{1, 1}, {7, 2}, {512, 3}})
    EXPECT_TRUE(run_alone(model_, all, {.batch_size = batch, .threads = threads}) == first) << batch;
}

TEST_P(EveryFamily, GivesTheSameBitsAmongOthersAndFromTheCache) {
  std::vector<Request> requests;
  std::vector<Outcome> alone;
  for (const size_t length : {150, 20, 131, 150, 64, 152}) {
    requests.push_back(request(length, 12, length));
    requests.back().prompt[length - 3] = static_cast<Token>(requests.size());
    alone.push_back(plain(requests.back()));
  }
  Engine engine(model_, {.batch_size = 50});
  EXPECT_TRUE(run_all(engine, requests) == alone);
  EXPECT_TRUE(run_all(engine, requests) == alone);

  const auto roomy = set_up(*internals(model_), {});
  const ByKind<size_t> bytes = roomy.backend->page_bytes();
  Engine tight(model_, {.cache_size = 4 * (bytes[kFullPages] + bytes[kWindowPages]) + 5 * bytes[kStates]});
  EXPECT_TRUE(run_all(tight, requests) == alone);
}

TEST_P(EveryFamily, EvaluatesACommonPrefixOnce) {
  std::vector<Request> requests(6, request(170, 1));
  for (size_t i = 0; i < requests.size(); ++i) std::fill(requests[i].prompt.begin() + 100, requests[i].prompt.end(), i);
  Engine engine(model_);
  EXPECT_EQ(effort(engine, requests).second, 5 * 100);
}

TEST_P(EveryFamily, GivesTheSameBitsWhenDraftsAreRejected) {
  const Outcome expected = plain(repetitive());
  EXPECT_TRUE(run_alone(model_, repetitive()) == expected);
  EXPECT_TRUE(run_alone(model_, repetitive(), {.draft_model = Model(fixture("models/qwen35moe"))}) == expected);
  Engine engine(model_, {.draft_token_cost = kFixedTokenCost});
  EXPECT_LT(effort(engine, {repetitive()}).first, 85);
}

TEST_P(EveryFamily, GivesTheSameBitsWhenALongDraftIsRejectedMidway) {
  Request first = request(20, 150);
  first.sampling = {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 30};
  Engine engine(model_, {.draft_token_cost = 0});
  const std::vector<Token> earlier = run_all(engine, {first}).front().tokens;
  for (const size_t banned : {46, 101}) {
    Request second = first;
    second.sampling.logit_bias = {{earlier[banned], -1000}};
    EXPECT_TRUE(run_all(engine, {second}).front() == plain(second)) << banned;
  }
}

TEST_P(EveryFamily, GivesTheSameTokensWhenStepsAreAbandoned) {
  Engine engine(model_, {.batch_size = 30, .threads = 1, .draft_model = model_});
  engine.submit(repetitive());
  std::atomic<bool> abandon = true;
  const std::jthread meddler([&](const std::stop_token& stop) {
    for (int pause = 0; !stop.stop_requested(); pause = (pause + 37) % 5000) {
      std::this_thread::sleep_for(std::chrono::microseconds(pause));
      abandon = true;
    }
  });
  std::vector<Token> tokens;
  for (size_t step = 0; !engine.idle(); ++step, abandon = false) {
    for (const Update& update : engine.step(step % 4 == 3 ? nullptr : &abandon)) tokens.push_back(*update.token);
  }
  EXPECT_EQ(tokens, plain(repetitive()).tokens);
}

TEST_P(EveryFamily, ALaterTurnEvaluatesOnlyTheLastAnswerAndTheNewMessage) {
  const ChatOptions options = {.variables = R"({"enable_thinking": false})"};  // a header that later turns lack
  Engine engine(model_);
  std::vector<Message> messages;
  size_t before_answer = 0;
  for (int turn = 0; turn < 3; ++turn) {
    messages.push_back({"user", std::string(40, static_cast<char>('a' + turn))});
    Request each = request(1, 100);
    each.prompt = model_.chat_prompt(messages, options);
    EXPECT_GE(effort(engine, {each}).second, before_answer) << turn;
    each.logits_from = each.prompt.size() - 1;
    each.max_tokens = 2;
    EXPECT_TRUE(run_all(engine, {each}).front() == plain(each));
    before_answer = each.prompt.size() - model_.tokenize("assistant\n!").size();
    messages.push_back({"assistant", "not as it was generated"});
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, EveryFamily, ::testing::ValuesIn(kLaterFamilies),
                         [](const auto& tested) { return tested.param; });

TEST(Windows, LetAContextOfAnyLengthFitASmallCache) {
  const Model model(fixture("models/mistral"));
  constexpr size_t kFullPageBytes = 64 * 2 * 2 * 2 * (16 * 2 + 4);  // a head may have a scale
  Engine engine(model, {.context_size = 5000, .batch_size = 64, .cache_size = 9 * kFullPageBytes});
  EXPECT_EQ(engine.options().context_size, 5000);
  EXPECT_TRUE(run_all(engine, {request(3000, 5)}).front() ==
              run_alone(model, request(3000, 5), {.context_size = 5000}));
}

TEST(MtpHead, SavesStepsWhereLookupCannot) {
  // So hot that the shared random draws decide, and the text never repeats.
  Request noisy = request(300, 150);
  noisy.sampling = {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 30};
  for (const char* family : {"models/qwen35", "models/qwen4exp"}) {
    const Model model(fixture(family));
    Engine drafting(model, {.draft_token_cost = kFixedTokenCost});
    EXPECT_LT(effort(drafting, {noisy}).first, 100) << family;
    EXPECT_TRUE(run_all(drafting, {noisy}).front() == run_alone(model, noisy, {.speculate = false}));
  }
  Engine without(Model(fixture("models/qwen35moe")), {.draft_token_cost = kFixedTokenCost});
  EXPECT_GT(effort(without, {noisy}).first, 140);
}

}  // namespace
}  // namespace infer::test
