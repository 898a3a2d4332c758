// On a GPU too, a request's bits depend on nothing but the request.
#include <gmock/gmock.h>

#include "cache/disk_cache.h"
#include "engine/setup.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

class SameBits : public ::testing::TestWithParam<const char*> {
 protected:
  /// It repeats itself, so that there are drafts. Its last logits are wanted, and those of its answer.
  static Request request(size_t length, size_t answer = 5) {
    std::vector<Token> tokens(length);
    for (size_t i = 0; i < length; ++i) tokens[i] = static_cast<Token>((i % 23 * (i % 23) * 7 + length) % 250);
    return {.prompt = tokens,
            .sampling = {.temperature = 0},
            .max_tokens = answer,
            .ignore_eos = true,
            .logits_from = length - 1};
  }

  static EngineOptions plain() { return {.device = GetParam(), .speculate = false}; }

  /// Gives the tokens that came from the cache.
  static size_t reused_by(Engine& engine, const Request& wanted) {
    engine.submit(wanted);
    size_t reused = 0;
    while (!engine.idle()) {
      for (const Update& update : engine.step()) reused = update.reused_tokens;
    }
    return reused;
  }
};

TEST_P(SameBits, WhateverTheStepsAndTheNeighbours) {
  for (const char* family : {"qwen3.gguf", "gpt_oss_mxfp4", "qwen35moe", "deepseek4"}) {
    const Model model(fixture(str("models/{}", family)));
    const Outcome alone = run_alone(model, request(127), plain());
    EngineOptions options = plain();
    options.batch_size = 50;
    Engine engine(model, options);
    EXPECT_TRUE(run_all(engine, {request(3, 9), request(127), request(20, 7)})[1] == alone) << family;
  }
}

TEST_P(SameBits, WhenAnAnswerComesBackInTheNextPrompt) {
  for (const char* family : {"models/qwen3", "models/qwen35"}) {
    const Model model(fixture(family));
    Engine engine(model, plain());
    Request next = request(70);
    const std::vector<Token> answer = run_all(engine, {next})[0].tokens;
    next.prompt.insert(next.prompt.end(), answer.begin(), answer.end());
    next.prompt.push_back(9);
    next.logits_from = next.prompt.size() - 1;
    Outcome again;
    next.on_logits = [&](size_t /*position*/, std::span<const float> row) {
      again.logits.insert(again.logits.end(), row.begin(), row.end());
    };
    EXPECT_GE(reused_by(engine, next), 69) << family;
    EXPECT_TRUE(again.logits == run_alone(model, next, plain()).logits) << family;
  }
}

TEST_P(SameBits, WithDraftsFromAModelOrAnMtpHead) {
  for (const bool has_head : {false, true}) {
    const Model model(fixture(has_head ? "models/qwen35" : "models/qwen3"));
    EngineOptions options = {.device = GetParam(), .draft_token_cost = 0};
    if (!has_head) options.draft_model = model;
    Engine engine(model, options);
    size_t largest_step = 0;
    size_t rows = 0;
    Request wanted = request(12, 14);
    std::vector<float> logits;
    wanted.on_logits = [&](size_t /*position*/, std::span<const float> row) {
      logits.insert(logits.end(), row.begin(), row.end());
      largest_step = std::max(largest_step, ++rows);
    };
    for (engine.submit(wanted); !engine.idle(); rows = 0) engine.step();
    EXPECT_TRUE(logits == run_alone(model, wanted, plain()).logits);
    if (has_head) {
      EXPECT_NE(set_up(*internals(model), options).mtp_backend, nullptr);
    } else {
      EXPECT_GT(largest_step, 4);
    }
  }
}

TEST_P(SameBits, FromTheDiskWithSomeLayersOnTheCpu) {
  const Model model(fixture("models/qwen3"));
  const Scratch scratch;
  EngineOptions options = plain();
  options.context_size = 2048;
  options.gpu_layers = 1;
  options.offloads_prompts = false;
  options.disk_cache = scratch / "pages";
  Request wanted = request(DiskCache::kShortest + 9, 2);
  const Outcome computed = run_alone(model, wanted, options);
  std::vector<float> logits;
  wanted.on_logits = [&](size_t /*position*/, std::span<const float> row) {
    logits.insert(logits.end(), row.begin(), row.end());
  };
  Engine later(model, options);
  EXPECT_EQ(reused_by(later, wanted), DiskCache::kShortest);
  EXPECT_TRUE(logits == computed.logits);
  options.device = "cpu";
  options.gpu_layers.reset();
  Engine on_cpu(model, options);
  EXPECT_EQ(reused_by(on_cpu, wanted), 0);
}

INSTANTIATE_TEST_SUITE_P(Gpu, SameBits, ::testing::Values("vulkan", "cuda", "metal"),
                         [](const auto& tested) { return tested.param; });

}  // namespace
}  // namespace infer::test
