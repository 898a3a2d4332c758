// What the cache keeps between requests and between processes, for full, window and hybrid attention.
#include <fstream>
#include <thread>

#include "base/files.h"
#include "cache/page_files.h"
#include "engine/cache_keeper.h"
#include "engine/page_identity.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

std::string filler(size_t length, size_t seed) {
  std::string text;
  for (size_t i = 0; i < length; ++i) text += static_cast<char>('a' + (i * i + i * seed + seed) % 23);
  return text;
}

struct Found {
  size_t reused;
  std::vector<float> logits;
};

Found ask(Engine& engine, const std::vector<Token>& prompt, Request request = {}) {
  Found found{};
  request.prompt = prompt;
  request.max_tokens = 2;
  request.ignore_eos = true;
  request.logits_from = prompt.size() - 1;
  request.on_logits = [&](size_t, std::span<const float> row) {
    found.logits.insert(found.logits.end(), row.begin(), row.end());
  };
  engine.submit(request);
  while (!engine.idle()) {
    for (const Update& update : engine.step()) found.reused = update.reused_tokens;
  }
  return found;
}

Found ask_anew(const Model& model, const EngineOptions& options, const std::vector<Token>& prompt,
               const Request& request = {}) {
  Engine engine(model, options);
  return ask(engine, prompt, request);
}

class EveryAttention : public ::testing::TestWithParam<const char*> {
 protected:
  /// Checks the logits against those with no cache, and gives how many tokens were evaluated.
  size_t evaluated(Engine& engine, const std::vector<Message>& messages) const {
    const std::vector<Token> prompt = model_.chat_prompt(messages);
    const Found found = ask(engine, prompt);
    EXPECT_TRUE(found.logits == ask_anew(model_, options_, prompt).logits);
    return prompt.size() - found.reused;
  }

  Scratch scratch_;
  const Model model_{fixture(std::string("models/") + GetParam())};
  const EngineOptions options_ = {.context_size = 4096, .threads = 1};
  const EngineOptions on_disk_ = {.context_size = 4096, .threads = 1, .disk_cache = scratch_ / "prompts"};
};

TEST_P(EveryAttention, ConversationsThatTakeTurnsKeepTheirPrefixes) {
  Engine engine(model_, options_);
  std::array<std::vector<Message>, 3> conversations;
  size_t reused = 0;
  size_t all = 0;
  for (size_t turn = 0; turn < 3; ++turn) {
    for (size_t i = 0; i < conversations.size(); ++i) {
      conversations[i].push_back({"user", filler(turn == 0 ? 800 : 8, i)});
      const std::vector<Token> prompt = model_.chat_prompt(conversations[i]);
      reused += ask(engine, prompt).reused * (turn == 0 ? 0 : 1);
      all += turn == 0 ? 0 : prompt.size();
      conversations[i].push_back({"assistant", "ok"});
    }
  }
  EXPECT_GT(reused, 0.95 * all);
}

TEST_P(EveryAttention, AnEditedTurnOrANewTaskEvaluatesLittleBeforeIt) {
  Engine engine(model_, options_);
  std::vector<Message> messages = {{"system", filler(300, 1)}, {"user", filler(100, 2)}, {"assistant", filler(100, 3)},
                                   {"user", filler(100, 4)},   {"assistant", "ok"},      {"user", filler(100, 5)}};
  ask(engine, model_.chat_prompt(messages));
  messages.resize(4);
  messages[3].content = "Edited.";
  EXPECT_LT(evaluated(engine, messages), 40);
  EXPECT_LT(evaluated(engine, {messages[0], {"user", "A new task."}}), 40);
}

TEST_P(EveryAttention, ALongTextHasCheckpointsAtIntervals) {
  Engine engine(model_, options_);
  std::vector<Token> prompt = model_.tokenize(filler(1300, 1));
  ask(engine, prompt);
  prompt[1100] = 0;
  EXPECT_GE(ask(engine, prompt).reused, 1024);
}

TEST_P(EveryAttention, ALaterProcessFindsThePrefixWithTheSameBits) {
  const std::vector<Token> prompt = model_.chat_prompt(std::vector<Message>{{"user", filler(1100, 1)}});
  const Found computed = ask_anew(model_, on_disk_, prompt);
  EngineOptions later = on_disk_;
  later.threads = 2;
  later.batch_size = 7;
  const Found restored = ask_anew(model_, later, prompt);
  EXPECT_EQ(computed.reused, 0);
  EXPECT_EQ(restored.reused, 1088);
  EXPECT_TRUE(restored.logits == computed.logits);
}

TEST_P(EveryAttention, ALaterProcessFindsTheAnswerToo) {
  Request request = {
      .prompt = model_.tokenize(filler(1000, 1)), .max_tokens = 200, .ignore_eos = true, .logits_from = SIZE_MAX};
  for (const Token token : run_alone(model_, request, on_disk_).tokens) request.prompt.push_back(token);
  const Found restored = ask_anew(model_, on_disk_, request.prompt);
  EXPECT_EQ(restored.reused, 1152);
  EXPECT_TRUE(restored.logits == ask_anew(model_, options_, request.prompt).logits);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, EveryAttention,
                         ::testing::Values("qwen3", "deepseek2", "gemma3", "mistral", "qwen35", "lfm2", "qwen4exp",
                                           "inkling2_loop", "granite_hybrid", "nemotron_h_moe", "lfm3", "muse_glimmer",
                                           "gemma3n", "deepseek4", "glm5"),
                         [](const auto& tested) { return tested.param; });

class DiskIdentity : public ::testing::Test {
 protected:
  Scratch scratch_;
  const EngineOptions options_ = {.context_size = 2048, .threads = 1, .disk_cache = scratch_ / "prompts"};
  const std::vector<Token> prompt_ = std::vector<Token>(1030, 7);
};

TEST_F(DiskIdentity, AModelThatDiffersInOneWeightFindsNothing) {
  const std::string bytes = read_file(fixture("models/qwen3.gguf"));
  const auto reused_with = [&](const std::string& content) {
    return ask_anew(Model(scratch_.write("model.gguf", content)), options_, prompt_).reused;
  };
  EXPECT_EQ(ask_anew(Model(fixture("models/qwen3.gguf")), options_, prompt_).reused, 0);
  EXPECT_EQ(reused_with(bytes), 1024);
  for (const size_t at : {bytes.size() / 3 / 4 * 4, bytes.size() / 2 / 4 * 4}) {
    std::string changed = bytes;
    changed[at] ^= 1;
    EXPECT_EQ(reused_with(changed), 0) << at;
  }
}

TEST_F(DiskIdentity, OfAHugeModelFollowsItsFile) {
  std::string bytes = read_file(fixture("models/qwen3.gguf"));
  const std::string path = scratch_.write("model.gguf", bytes);
  const auto identity = [&] { return page_identity(*internals(Model(path)), options_, "", 1000); };
  const Digest first = identity();
  EXPECT_EQ(identity(), first);
  const auto time = std::filesystem::last_write_time(path);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));  // a file's times are coarse
  bytes[bytes.size() / 2 / 4 * 4] ^= 1;
  scratch_.write("model.gguf", bytes);
  std::filesystem::last_write_time(path, time);
  EXPECT_NE(identity(), first);
}

TEST_F(DiskIdentity, OtherArithmeticOrAnotherSaltFindsNothing) {
  const Model model(fixture("models/qwen3.gguf"));
  ask_anew(model, options_, prompt_);
  EXPECT_EQ(ask_anew(model, options_, prompt_, {.cache_salt = "another"}).reused, 0);
  const std::function<void(EngineOptions&)> changes[] = {
      [](EngineOptions& options) { options.cache_type = "q8_0"; },
      [](EngineOptions& options) { options.value_cache_type = "q8_0"; },
      [](EngineOptions& options) { options.round_to_bf16 = false; },
      [](EngineOptions& options) { options.isa = "portable"; }};
  for (const auto& change : changes) {
    EngineOptions other = options_;
    change(other);
    EXPECT_EQ(ask_anew(model, other, prompt_).reused, 0) << &change - changes;
  }
  EXPECT_EQ(ask_anew(model, options_, prompt_).reused, 1024);
}

TEST(CacheKeeper, GivesMemoryBackWhileTheEngineIsIdle) {
  const Model model(fixture("models/qwen3.gguf"));
  const auto setup = set_up(*internals(model), {.context_size = 100'000, .threads = 1, .cache_size = 100'000'000});
  std::atomic<uint64_t> available = uint64_t{1} << 40;
  std::atomic<int> readings = 0;
  std::vector page(setup.backend->page_bytes()[kFullPages], std::byte{1});
  CacheKeeper keeper(*internals(model), setup, [&] { return available + readings++; });
  {
    const auto lock = keeper.lock();
    const auto sequence = *keeper.cache().open({}, 100'000);
    keeper.cache().append(sequence, std::vector<CacheToken>(100'000), {});
    keeper.cache().close(sequence);
    EXPECT_GT(keeper.cache().bytes(), 20'000'000);
    setup.backend->page_content(kFullPages, 0).write(page.data());
  }
  available = 0;
  for (const int before = readings; readings < before + 2;) std::this_thread::sleep_for(std::chrono::milliseconds(10));
#ifdef __linux__
  setup.backend->page_content(kFullPages, 0).read(page.data());
  EXPECT_EQ(page[0], std::byte{0});
#endif
  const auto lock = keeper.lock();
  EXPECT_EQ(keeper.cache().bytes(), 0);
}

}  // namespace
}  // namespace infer::test
