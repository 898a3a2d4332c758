// Models that are larger than the memory that they may use.
#include "engine/memory_use.h"

#include <gmock/gmock.h>

#include "base/strings.h"
#include "engine/setup.h"
#include "library/repack_cache.h"
#include "library/residence.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

constexpr uint64_t kGigabyte = 1'000'000'000;
constexpr MemoryNeeds kMixture = {.weights = 20 * kGigabyte,
                                  .experts = 18 * kGigabyte,
                                  .working = kGigabyte,
                                  .cache_per_token = 250'000,
                                  .cache_per_sequence = 0};

TEST(MemoryFit, CountsTheCacheAndTheBuffers) {
  EXPECT_TRUE(fit_memory(kMixture, 22 * kGigabyte, 4000).fits());
  EXPECT_FALSE(fit_memory(kMixture, 22 * kGigabyte - 1, 4000).fits());
  EXPECT_TRUE(fit_memory(kMixture, 22 * kGigabyte - 1, 4000, kGigabyte / 2).fits());
  EXPECT_TRUE(fit_memory(kMixture, 24 * kGigabyte, 1'000'000).fits()) << "the longest context is seldom used";
}

TEST(MemoryFit, KeepsAsManyExpertsAsTheRestLeavesRoomFor) {
  // Of 16 GB, the other weights take 2, the buffers 1, the cache 2 and the margin 1.
  EXPECT_EQ(fit_memory(kMixture, 16 * kGigabyte, 1'000'000).describe(),
            "needs 23 GB of memory with its cache and buffers, but only 16 GB is available; its 18 GB of experts are "
            "read from the disk as needed, and the most used 10 GB stay in memory");
  EXPECT_EQ(fit_memory(kMixture, 16 * kGigabyte, 1'000'000, kGigabyte).kept_experts, 11 * kGigabyte);
  EXPECT_THAT(fit_memory(kMixture, 3 * kGigabyte, 4000).describe(), ::testing::HasSubstr("the rest does not fit"));
  const MemoryFit dense = fit_memory({.weights = 20 * kGigabyte}, 16 * kGigabyte, 4000);
  EXPECT_EQ(dense.kept_experts, 0);
  EXPECT_THAT(dense.describe(), ::testing::EndsWith("is available, so this may be very slow; try a smaller model"));
}

class Streaming : public ::testing::TestWithParam<const char*> {};

TEST_P(Streaming, KeepsToABudgetWithTheSameBits) {
  const Scratch scratch;
  const RepackCache cache(scratch / "cache");  // from which packed experts stream
  const std::string folder = scratch / "model";
  std::filesystem::copy(fixture(GetParam()), folder);
  std::filesystem::copy(fixture(str("models/{}/tokenizer.json", after(GetParam(), "/"))), folder,
                        std::filesystem::copy_options::skip_existing);
  const Model model = open_model(folder, {}, std::nullopt, &cache);
  const Request request = {.prompt = std::vector<Token>(70, 7), .max_tokens = 30, .ignore_eos = true};
  EngineOptions options = {.context_size = 128, .batch_size = 16, .cache_size = 1 << 20};
  const Outcome in_memory = run_alone(model, request, options);
  const MemoryNeeds needs = memory_needs(*internals(model), set_up(*internals(model), options).limits());
  options.runtime = Runtime({.memory = needs.weights + needs.working});
  EXPECT_LT(set_up(*internals(model), options).use.weights, needs.weights);
  EXPECT_TRUE(run_alone(model, request, options) == in_memory);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Streaming,
                         ::testing::Values("models/mixtral", "models/qwen4exp", "models/inkling2_loop",
                                           "models/nemotron_h_moe", "models/deepseek4", "mlx/gpt_oss_mxfp4"),
                         [](const auto& tested) { return std::string(after(tested.param, "/")); });

TEST(StreamingCache, HoldsAWholeContext) {
  for (const char* name : {"models/nemotron_h_moe", "models/inkling2"}) {
    const Model model(fixture(name));
    EngineOptions options = {.context_size = 512, .batch_size = 8192};  // so that the buffers take nearly all
    const MemoryNeeds needs = memory_needs(*internals(model), set_up(*internals(model), options).limits());
    options.runtime = Runtime({.memory = needs.weights + needs.working});
    const auto setup = set_up(*internals(model), options);
    EXPECT_GT(setup.cache_room, 0) << name;
    EXPECT_EQ(setup.options.context_size, 512) << name;
  }
}

TEST(LockedExperts, AreNotReadAgain) {
  const Model model = made_resident(Model(fixture("models/mixtral")), {.is_locked = true}, {});
  if (internals(model)->resident_bytes == 0) GTEST_SKIP() << "memory cannot be locked here";
  const uint64_t weights = internals(model)->weight_bytes();
  EXPECT_EQ(set_up(*internals(model), {.cache_size = 1 << 20, .runtime = Runtime({.memory = weights})}).use.weights,
            weights);
}

TEST(RearrangedExperts, AreRefusedIfTheyDoNotFit) {
  const Model model(fixture("models/inkling2_loop"));
  EXPECT_REFUSED(refuse_copies_beyond(internals(model)->network.graph, 1000), "infer convert");
  EXPECT_NO_THROW(refuse_copies_beyond(internals(Model(fixture("models/mixtral")))->network.graph, 0));
}

TEST(NgramTable, IsNotCountedAndNeverCopied) {
  const Model model(fixture("models/qwen4moe"));  // in which two layers use it
  const Checkpoint& checkpoint = internals(model)->checkpoint;
  const uint64_t others = checkpoint.tensor_bytes() - tensor(checkpoint, "per_layer_token_embd.weight").bytes();
  EXPECT_EQ(internals(model)->bytes_to_read(), others);
  EXPECT_EQ(internals(made_resident(model, {.is_copied = true}, {}))->resident_bytes, others);
}

}  // namespace
}  // namespace infer::test
