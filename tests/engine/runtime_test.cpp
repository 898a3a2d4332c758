// Engines that share a runtime.
#include <future>

#include "engine/loaded_model.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

std::vector<float> logits_of_answer(Engine& engine) {
  std::vector<float> logits;
  engine.submit(
      {.prompt = std::vector<Token>(100, 7),
       .max_tokens = 100,
       .ignore_eos = true,
       .on_logits = [&](size_t, std::span<const float> row) { logits.insert(logits.end(), row.begin(), row.end()); }});
  while (!engine.idle()) engine.step();
  return logits;
}

TEST(Runtime, EnginesOnTheirOwnThreadsGiveWhatEachGivesAlone) {
  const Runtime runtime({.threads = 3});
  std::vector<std::future<bool>> agreements;
  for (const char* name : {"models/llama", "models/qwen35", "models/gemma3"}) {
    agreements.push_back(std::async(std::launch::async, [&runtime, name] {
      const Model model(fixture(name));
      Engine alone(model, {.threads = 1});
      Engine sharing(model, {.threads = 1, .runtime = runtime});
      return sharing.options().threads == 3 && logits_of_answer(sharing) == logits_of_answer(alone);
    }));
  }
  for (std::future<bool>& agrees : agreements) EXPECT_TRUE(agrees.get());
}

TEST(Runtime, HasRoomAgainWhenAnEngineHasGone) {
  const Model model(fixture("models/llama"));
  const Runtime runtime({.threads = 1, .memory = 2 * internals(model)->checkpoint.tensor_bytes()});
  std::optional<Engine> engine(std::in_place, model, EngineOptions{.runtime = runtime});
  EXPECT_FALSE(runtime.has_room_for(model));
  EXPECT_LE(engine->options().cache_size, internals(model)->checkpoint.tensor_bytes());
  engine.reset();
  EXPECT_TRUE(runtime.has_room_for(model));
}

TEST(Runtime, ALongPromptDoesNotHoldUpAnotherEngine) {
  const Model model(fixture("models/llama"));
  const Runtime runtime({.threads = 1});
  Engine reading(model, {.runtime = runtime});
  Engine other(model, {.runtime = runtime});
  reading.interleave(8);
  size_t evaluated = 0;
  reading.submit({.prompt = std::vector<Token>(400, 7), .on_logits = [&](size_t, auto) { ++evaluated; }});
  other.submit({.prompt = {7}, .max_tokens = 1});
  other.step();
  reading.step();
  EXPECT_EQ(evaluated, 8);
  reading.step();
  EXPECT_GT(evaluated, 16);
}

}  // namespace
}  // namespace infer::test
