// Which layers go on a GPU, and what happens when one fails.
#include <gmock/gmock.h>

#include "backend/placement.h"
#include "backend/random_weights.h"
#include "backend/tested_gpu.h"
#include "engine/gpu_choice.h"
#include "engine/loaded_model.h"
#include "library/opening.h"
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
  for (const Encoding encoding : encodings) {
    graph.start_layer();
    x = graph.add(Matmul{graph.add(Attention{x, x, x, 64, 1}), {{{matrix(encoding)}, Activation::none, x}}}).front();
  }
  graph.start_layer();
  graph.keep(graph.add(Matmul{x, {{{matrix(Encoding::f16)}}}}).front());
  return graph;
}

std::string sides(const Placement& placement) {
  std::string text;
  for (const bool is_on_gpu : placement.is_on_gpu) text += is_on_gpu ? 'G' : 'c';
  return text;
}

TEST(Placing, TakesTheLastLayersThatFitWithTheirCache) {
  const Graph graph = layers_in(std::vector(4, Encoding::f16));
  const Placer placer = {graph, {1, 1}};
  const GpuNeeds two = placer.last_layers(2).needs;
  EXPECT_EQ(two.page_bytes[kFullPages], 2 * kPageTokens * 2048 * 2);  // the values are the keys
  EXPECT_GT(two.fixed_bytes, 3 * 2048 * 2048 * 2);
  const uint64_t enough = two.fixed_bytes + 10 * two.page_bytes[kFullPages];
  EXPECT_EQ(sides(placer.within(enough, {10})), "cccccGGGGG");
  EXPECT_EQ(placer.within(enough, {11}).gpu_layers, 1);
  EXPECT_FALSE(placer.within(1000, {10}).uses_gpu());
  EXPECT_EQ(sides(placer.within(1 << 30, {10})), "GGGGGGGGGG");
}

TEST(Placing, LeavesARareEncodingOnTheCpu) {
  const Placement placement =
      Placer{layers_in({Encoding::q4_k, Encoding::iq2_s, Encoding::q4_k}), {1, 1}}.last_layers(99);
  EXPECT_EQ(placement.obstacle, "IQ2_S weights");
  EXPECT_EQ(placement.gpu_layers, 2);
  EXPECT_EQ(sides(placement), "GGGccGGG");
}

TEST(Placing, CanLeaveTheExpertsAloneOnTheCpu) {
  const LoadedModel model(open_checkpoint(fixture("models/qwen3moe")));
  const Graph& graph = model.network.graph;
  const Placement placement = Placer{graph, {1, 1}, experts_on_cpu({.cpu_experts = true})}.last_layers(99);
  for (size_t n = 0; n < graph.nodes().size(); ++n)
    EXPECT_NE(placement.is_on_gpu[n], std::holds_alternative<ExpertMatmul>(graph.nodes()[n].op));
}

TEST(Placing, CanLeaveTheExpertsOfSomeLayersOnTheCpu) {
  const LoadedModel model(open_checkpoint(fixture("models/qwen3moe")));
  const Graph& graph = model.network.graph;
  const Placement placement = Placer{graph, {1, 1}, [](size_t layer) { return layer == 0; }}.last_layers(99);
  const std::set<std::string> on_gpu = weights_only_on_gpu(graph, placement);
  std::set<std::string> on_cpu;
  for (const Tensor& tensor : model.checkpoint.tensors) {
    if (tensor.shape.size() > 1 && !on_gpu.contains(tensor.name)) on_cpu.insert(tensor.name);
  }
  EXPECT_THAT(on_cpu, ::testing::ElementsAre("blk.0.ffn_down_exps.weight", "blk.0.ffn_gate_exps.weight",
                                             "blk.0.ffn_up_exps.weight"));
  EXPECT_TRUE(on_gpu.contains("blk.1.ffn_up_exps.weight"));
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
  EXPECT_EQ(Engine(Model(fixture("models/qwen3"))).options().device, "cpu");  // BF16 has not been tested
  forget_gpu_passes();
  EXPECT_EQ(Engine(model).options().device, "cpu");
}

TEST(StandIn, AutoSaysWhyItPassesOverAnOldDriver) {
  const ScopedVariable old("STAND_IN_VERSION", "11040");
  const ScopedVariable no_vulkan("VK_ICD_FILENAMES", "none");
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(Engine(Model(fixture("models/qwen2"))).options().device, "cpu");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("the CPU is used, because the NVIDIA driver has CUDA 11.4"));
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
