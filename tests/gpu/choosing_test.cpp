// Which layers go on a GPU, and what happens when one fails.
#include <gmock/gmock.h>

#include "backend/placement.h"
#include "backend/random_weights.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;

/// Each layer is an attention and one matrix of 8 MB in 16 bits.
Graph layers_in(const std::vector<Encoding>& encodings) {
  const auto matrix = [](Encoding encoding) { return random_tensor("", {2048, 2048}, encoding, 1, 0); };
  Graph graph;
  Value x = graph.add(Embed{matrix(Encoding::f16)});
  for (const Encoding encoding : encodings)
    x = graph.add(Matmul{graph.add(Attention{x, x, x, 64, 1}), {{{matrix(encoding)}, Activation::none, x}}}).front();
  graph.keep(graph.add(Matmul{x, {{{matrix(Encoding::f16)}}}}).front());
  return graph;
}

TEST(Placing, TakesTheLastLayersThatFitWithTheirCache) {
  const Graph graph = layers_in(std::vector(4, Encoding::f16));
  const GpuNeeds two = place_layers(graph, {1, 1}, 2).needs;
  EXPECT_EQ(two.page_bytes, 2 * kPageTokens * 2 * 2048 * 2);
  EXPECT_GT(two.fixed_bytes, 3 * 2048 * 2048 * 2);
  const uint64_t enough = two.fixed_bytes + 10 * two.page_bytes;
  const Placement fitted = place_within(graph, {1, 1}, enough, 10);
  EXPECT_EQ(fitted.gpu_layers, 2);
  ASSERT_EQ(fitted.runs.size(), 2);
  EXPECT_TRUE(fitted.runs.back().is_on_gpu);
  EXPECT_EQ(place_within(graph, {1, 1}, enough, 11).gpu_layers, 1);
  EXPECT_FALSE(place_within(graph, {1, 1}, 1000, 10).uses_gpu());
  EXPECT_EQ(place_within(graph, {1, 1}, 1 << 30, 10).runs.size(), 1);
}

TEST(Placing, LeavesARareEncodingOnTheCpu) {
  const Placement placement = place_layers(layers_in({Encoding::q4_k, Encoding::iq2_s, Encoding::q4_k}), {1, 1}, 99);
  EXPECT_EQ(placement.obstacle, "IQ2_S weights");
  EXPECT_EQ(placement.gpu_layers, 2);
  ASSERT_EQ(placement.runs.size(), 3);
  EXPECT_FALSE(placement.runs[1].is_on_gpu);
}

TEST(StandIn, AutoTestsADeviceOnceAndPassesOverAWrongOne) {
  const Model model(fixture("models/qwen2"));
  const Scratch scratch;
  const ScopedVariable caches("XDG_CACHE_HOME", scratch.path().c_str());
  {
    const ScopedVariable broken("STAND_IN_BROKEN", "1");
    ::testing::internal::CaptureStderr();
    EXPECT_EQ(Engine(model).options().device, "cpu");
    EXPECT_THAT(::testing::internal::GetCapturedStderr(),
                HasSubstr("the CPU is used, because Stand-in gives wrong results"));
    EXPECT_REFUSED(Engine(model, {.device = "cuda"}), "gives wrong results");
  }
  EXPECT_EQ(Engine(model).options().device, "cuda:0");
  const ScopedVariable broken("STAND_IN_BROKEN", "1");
  EXPECT_EQ(Engine(model).options().device, "cuda:0");
  EXPECT_EQ(Engine(model, {.gpu_layers = 0}).options().device, "cpu");
}

TEST(StandIn, EachFailureIsOneError) {
  const Model model(fixture("models/qwen2"));
  const auto run = [&](const char* device) {
    return run_alone(model, {.prompt = {1}, .max_tokens = 20, .ignore_eos = true},
                     {.device = device, .gpu_layers = 99});
  };
  EXPECT_EQ(run("cuda").tokens.size(), 20);
  EXPECT_REFUSED(run("cuda:1"), "there is no device 'cuda:1'");
  for (const auto& [name, value, message] : {std::tuple{"STAND_IN_BYTES", "3000000", "is out of memory"},
                                             {"STAND_IN_LAUNCHES", "10", "has stopped working"},
                                             {"STAND_IN_VERSION", "11040", "the NVIDIA driver has CUDA 11.4"},
                                             {"STAND_IN_CAPABILITY", "61", "older than Turing"}}) {
    const ScopedVariable changed(name, value);
    EXPECT_REFUSED(run("cuda"), message);
  }
}

}  // namespace
}  // namespace infer::test
