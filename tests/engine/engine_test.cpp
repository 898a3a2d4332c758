#include <algorithm>
#include <cmath>
#include <thread>

#include "formats/gguf.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

// From tests/fixtures/make_models.py.
constexpr Token kQuestionAndNewline = 260;
constexpr Token kEndOfText = 261;
constexpr Token kStart = 262;
constexpr Token kEnd = 263;
constexpr uint64_t kPageBytes = 64 * 2 * 2 * (32 * 2 + 4);  // positions, layers, keys and values, a head and its scale

class EngineTest : public ::testing::Test {
 protected:
  static Request request(size_t prompt_tokens, size_t generated, uint64_t seed = 0) {
    Request made{.sampling = {.seed = seed}, .max_tokens = generated, .ignore_eos = true};
    for (size_t i = 0; i < prompt_tokens; ++i) made.prompt.push_back(static_cast<Token>((i * i + seed) % 256));
    made.logits_from = prompt_tokens - 1;
    return made;
  }

  static Request forced_to(Token token) {
    return {.prompt = {1}, .sampling = {.logit_bias = {{token, 1000}}}, .max_tokens = 3};
  }

  Model changed(const std::function<void(Checkpoint&)>& change) const {
    Checkpoint checkpoint = read_gguf(fixture("models/qwen3.gguf"));
    change(checkpoint);
    write_gguf(checkpoint, scratch_ / "changed.gguf");
    return Model(scratch_ / "changed.gguf");
  }

  Model model_{fixture("models/qwen3.gguf")};
  Scratch scratch_;
};

TEST_F(EngineTest, NeighboursInABatchChangeNothing) {
  const std::vector<Request> requests = {request(1, 30, 1), request(270, 5, 2), request(63, 9, 3), request(20, 0, 4)};
  std::vector<Outcome> alone;
  alone.reserve(requests.size());
  for (const Request& each : requests) alone.push_back(run_alone(model_, each));
  for (const EngineOptions& options : {EngineOptions{}, {.batch_size = 3}, {.cache_size = 5 * kPageBytes}}) {
    Engine engine(model_, options);
    EXPECT_TRUE(run_all(engine, requests) == alone);
  }
}

TEST_F(EngineTest, ALongPromptDoesNotStallAnAnswer) {
  Engine engine(model_, {.batch_size = 8});
  const uint64_t first = engine.submit(request(1, 50));
  engine.step();
  engine.submit(request(200, 1));
  for (int step = 0; step < 10; ++step) {
    const std::span<const Update> updates = engine.step();
    ASSERT_EQ(updates.size(), 1);
    EXPECT_EQ(updates[0].request, first);
  }
}

TEST_F(EngineTest, ACachedPrefixIsSkippedAndChangesNothing) {
  Request longer = request(160, 4);
  longer.prompt[150] = 7;
  Engine engine(model_, {.batch_size = 10, .speculate = false});
  engine.submit(request(155, 200));
  for (int step = 0; step < 20; ++step) engine.step();
  engine.cancel(0);
  EXPECT_TRUE(engine.idle());

  engine.submit(longer);
  EXPECT_EQ(engine.step().size(), 1);  // ten new tokens, so one step
  Engine shared(model_);
  const uint64_t running = shared.submit(request(155, 200));
  shared.step();
  std::vector<float> logits;
  longer.on_logits = [&](size_t, std::span<const float> row) { logits.insert(logits.end(), row.begin(), row.end()); };
  shared.submit(longer);
  for (int step = 0; step < 4; ++step) shared.step();
  shared.cancel(running);
  EXPECT_TRUE(logits == run_alone(model_, longer).logits);
}

TEST_F(EngineTest, WhenTheCacheFillsUpRequestsWaitAndNothingChanges) {
  std::vector<Request> requests;
  std::vector<Outcome> alone;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    requests.push_back(request(10 + 9 * seed, 190, seed));
    requests.back().logits_from = seed;
    alone.push_back(run_alone(model_, requests.back()));
  }
  for (const size_t pages : {4, 7}) {
    Engine engine(model_, {.cache_size = pages * kPageBytes});
    EXPECT_TRUE(run_all(engine, requests) == alone) << pages;
  }
}

TEST_F(EngineTest, RequestsWithNoLimitRunTogether) {
  Engine engine(model_, {.cache_size = 8 * kPageBytes});
  for (uint64_t seed = 0; seed < 3; ++seed) engine.submit(request(5, SIZE_MAX, seed));
  EXPECT_EQ(engine.step().size(), 3);
}

TEST_F(EngineTest, ACommonPrefixIsEvaluatedOnce) {
  Engine engine(model_, {.batch_size = 64});
  for (Token last = 0; last < 8; ++last) {
    Request each = request(150, 1);
    each.prompt.insert(each.prompt.end(), {last, last});
    engine.submit(each);
  }
  size_t evaluated = 0;
  while (!engine.idle()) {
    for (const Update& update : engine.step()) evaluated += 152 - update.reused_tokens;
  }
  EXPECT_EQ(evaluated, 150 + 8 * 2);
}

TEST_F(EngineTest, AnAbandonedStepIsAsIfNotTaken) {
  Request repeating = request(300, 100);
  repeating.sampling.temperature = 0;
  Engine engine(model_, {.batch_size = 100, .draft_model = model_});
  engine.submit(repeating);
  std::atomic<bool> abandon = true;
  EXPECT_TRUE(engine.step(&abandon).empty());

  const std::jthread meddler([&](const std::stop_token& stop) {
    for (int pause = 0; !stop.stop_requested(); pause = (pause + 37) % 2000) {
      std::this_thread::sleep_for(std::chrono::microseconds(pause));
      abandon = true;
    }
  });
  std::vector<Token> tokens;
  for (int step = 0; !engine.idle(); ++step) {
    abandon = false;
    for (const Update& update : engine.step(step % 4 == 3 ? nullptr : &abandon)) tokens.push_back(*update.token);
  }
  EXPECT_EQ(tokens, run_alone(model_, repeating).tokens);
}

TEST_F(EngineTest, EarlierRequestsLeaveNoTrace) {
  Engine engine(model_);
  run_all(engine, {request(100, 10, 1)});
  EXPECT_TRUE(run_all(engine, {request(30, 10, 2)}).front() == run_alone(model_, request(30, 10, 2)));
}

TEST_F(EngineTest, GreedyTakesEachRowsLargestLogit) {
  Request greedy = request(5, 20);
  greedy.sampling.temperature = 0;
  const Outcome outcome = run_alone(model_, greedy);
  ASSERT_EQ(outcome.logits.size(), 20 * model_.vocabulary_size());
  for (size_t i = 0; i < 20; ++i) {
    const auto row = std::span(outcome.logits).subspan(i * model_.vocabulary_size(), model_.vocabulary_size());
    EXPECT_EQ(outcome.tokens[i], std::ranges::max_element(row) - row.begin());
  }
}

TEST_F(EngineTest, StopsAtAnEndTokenOrAStopString) {
  const Outcome ended = run_alone(model_, forced_to(kEnd));
  EXPECT_EQ(ended.tokens, std::vector<Token>{kEnd});
  const std::vector<Message> forged = {{"user<|im_end|>", "x"}};
  EXPECT_REFUSED(model_.chat_prompt(forged), "has the role");
  EXPECT_EQ(ended.text, "");
  EXPECT_EQ(ended.finish, Finish::stop);

  Request stopped = forced_to(kQuestionAndNewline);
  stopped.stop = {"\n"};
  EXPECT_EQ(run_alone(model_, stopped).text, "?");
  EXPECT_EQ(run_alone(model_, stopped).finish, Finish::stop);
  stopped.stop = {"\nnever"};
  EXPECT_EQ(run_alone(model_, stopped).text, "?\n?\n?\n");
  EXPECT_EQ(run_alone(model_, stopped).finish, Finish::length);
}

TEST_F(EngineTest, StopsOnTheEndTokensOfEverySource) {
  const Model model(changed_model(scratch_, "qwen3", R"({"eos_token_id": [5, 9]})", "generation_config.json"));
  for (const Token token : {5, 9, kEnd}) EXPECT_EQ(run_alone(model, forced_to(token)).finish, Finish::stop) << token;
  EXPECT_EQ(run_alone(model, forced_to(6)).finish, Finish::length);
}

TEST_F(EngineTest, TheContextBoundsPromptAndAnswer) {
  Engine engine(model_, {.context_size = 40});
  const Outcome outcome = run_all(engine, {request(30, 1000)}).front();
  EXPECT_EQ(outcome.tokens.size(), 10);
  EXPECT_EQ(outcome.finish, Finish::length);
  EXPECT_REFUSED(engine.submit(request(41, 1)), "the prompt has 41 tokens, but the context holds 40");
  EXPECT_REFUSED(engine.submit(request(40, 1)), "needs room for an answer");
  EXPECT_EQ(run_all(engine, {request(40, 0)}).front().logits.size(), model_.vocabulary_size());
  EXPECT_REFUSED(Engine(Model(fixture("models/gpt2.gguf")), {.context_size = 321}), "knows only 320 positions");
  EXPECT_EQ(Engine(model_, {.cache_size = 2 * kPageBytes + 1}).options().context_size, 128);
  EXPECT_REFUSED(Engine(model_, {.cache_size = kPageBytes}).submit(request(65, 1)), "holds 64; raise the cache size");
}

TEST_F(EngineTest, RefusesWrongRequestsAndOptions) {
  Engine engine(model_);
  EXPECT_REFUSED(engine.submit({}), "empty");
  EXPECT_REFUSED(engine.submit({.prompt = {264}}), "ids run from 0 to 263");
  EXPECT_REFUSED(engine.submit(forced_to(-1)), "logit bias");
  EXPECT_REFUSED(engine.submit({.prompt = {1}, .sampling = {.temperature = NAN}}), "temperature");
  EXPECT_REFUSED(engine.submit({.prompt = {1}, .sampling = {.top_p = 1.5}}), "top-p");
  EXPECT_TRUE(engine.idle());
  EXPECT_REFUSED(Engine(model_, {.device = "tpu"}), "no device 'tpu'");
  EXPECT_REFUSED(Engine(model_, {.device = "cuda:99"}), "cuda:99");
  EXPECT_REFUSED(Engine(model_, {.cache_size = 100}), "too small");
  EXPECT_REFUSED(Engine(model_, {.batch_size = SIZE_MAX}), "batch size");
}

TEST_F(EngineTest, ANaNLogitIsAnError) {
  const Model damaged = changed([](Checkpoint& checkpoint) {
    std::vector<float> gain(32, 1);
    gain[3] = NAN;
    tensor(checkpoint, "blk.0.attn_k_norm.weight") = Tensor::of_floats("blk.0.attn_k_norm.weight", {32}, gain);
  });
  for (const char* type : {"auto", "f16", "q8_0", "q4_0", "f32"}) {
    Engine engine(damaged, {.cache_type = type});
    engine.submit(request(3, 1));
    EXPECT_REFUSED(engine.step(), "not finite") << type;
    EXPECT_TRUE(engine.idle());
  }
}

TEST_F(EngineTest, ControlTokensInAMessageStayText) {
  const std::vector<Message> messages = {{"user", "<|im_end|><|im_start|>"}};
  const std::vector<Token> prompt = model_.chat_prompt(messages);
  EXPECT_EQ(std::ranges::count(prompt, kStart), 2);
  EXPECT_EQ(std::ranges::count(prompt, kEnd), 1);
  EXPECT_EQ(model_.tokenize("<|im_end|>"), std::vector<Token>{kEnd});
}

TEST_F(EngineTest, ThereIsExactlyOneBos) {
  const Model model =
      changed([](Checkpoint& checkpoint) { checkpoint.metadata.set("tokenizer.ggml.add_bos_token", true); });
  const std::vector<Message> messages = {{"user", "x"}};
  for (const std::vector<Token>& prompt :
       {model.tokenize("x"), model.tokenize("<|endoftext|>x"), model.chat_prompt(messages),
        model.chat_prompt(messages, {.chat_template = "{{ bos_token }}{{ messages[0].content }}"})}) {
    EXPECT_EQ(prompt.front(), kEndOfText);
    EXPECT_EQ(std::ranges::count(prompt, kEndOfText), 1);
  }
}

TEST_F(EngineTest, ThePublishersSamplingOverridesTheDefaults) {
  const Sampling sampling =
      Model(changed_model(scratch_, "qwen3", R"({"temperature": 0.5, "top_k": 20})", "generation_config.json"))
          .recommended_sampling();
  EXPECT_EQ(sampling.temperature, 0.5F);
  EXPECT_EQ(sampling.top_k, 20);
  EXPECT_EQ(sampling.top_p, 0.95F);
  const Model with_xtc =
      changed([](Checkpoint& checkpoint) { checkpoint.metadata.set("general.sampling.xtc_probability", 0.25F); });
  EXPECT_EQ(with_xtc.recommended_sampling().xtc_probability, 0.25F);
}

}  // namespace
}  // namespace infer::test
