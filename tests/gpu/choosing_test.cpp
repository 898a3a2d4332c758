// Which layers go on which device, and how the work is divided there.
#include <gmock/gmock.h>

#include "backend/gpu/device.h"
#include "backend/gpu_sample.h"
#include "backend/placement.h"
#include "backend/random_weights.h"
#include "engine/gpu_choice.h"
#include "engine/loaded_model.h"
#include "library/opening.h"
#include "tests/support/models.h"
#if INFER_HAS_VULKAN
#include "backend/gpu/vulkan_cards.h"
#endif

namespace infer::test {
namespace {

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
  for (const size_t device : placement.devices)
    text += device == kOnCpu ? 'c' : device == kOffloaded ? 'o' : "GH"[device];
  return text;
}

TEST(Placing, TakesTheLastLayersThatFitWithTheirCache) {
  const Graph graph = layers_in(std::vector(4, Encoding::f16));
  const Placer placer = {graph, {1, 1}};
  const GpuNeeds two = placer.last_layers(2).needs[0];
  EXPECT_EQ(two.page_bytes[kFullPages], 2 * kPageTokens * 2048 * 2);  // the values are the keys
  EXPECT_GT(two.fixed_bytes, 3 * 2048 * 2048 * 2);
  const uint64_t enough = two.fixed_bytes + 10 * two.page_bytes[kFullPages];
  EXPECT_EQ(sides(placer.within({enough}, {10})), "cccccGGGGG");
  EXPECT_EQ(placer.within({enough}, {11}).gpu_layers, 1);
  EXPECT_FALSE(placer.within({1000}, {10}).uses_gpu());
  EXPECT_EQ(sides(placer.within({1 << 30}, {10})), "GGGGGGGGGG");
}

TEST(Placing, LeavesATensorThatIsTooLargeOnTheCpu) {
  const Graph graph = layers_in({Encoding::q4_k, Encoding::f32, Encoding::iq2_s});
  const Placement placement = Placer{.graph = graph, .options = {1, 1}, .largest_tensor = 16'000'000}.last_layers(99);
  EXPECT_EQ(placement.obstacle, "a tensor of 16 MB or more");
  EXPECT_EQ(placement.gpu_layers, 2);
  EXPECT_EQ(sides(placement), "GGGccGGG");
}

TEST(Placing, DividesTheLayersByTheShares) {
  const Graph graph = layers_in(std::vector(4, Encoding::f16));
  const auto with = [&](std::vector<double> shares) { return Placer{graph, {1, 1}, {}, std::move(shares)}; };
  EXPECT_EQ(sides(with({1, 1}).last_layers(4)), "GGGGGHHHHH");
  EXPECT_EQ(sides(with({2, 1}).last_layers(4)), "GGGGGGGHHH");
  EXPECT_EQ(sides(with({1, 1}).last_layers(3)), "cccGGGGHHH");
  EXPECT_EQ(sides(with({1, 1}).within({22 << 20, 22 << 20}, {1})), "cccGGGGHHH");
}

TEST(Placing, OffloadsTheCpusProductsButNotItsAttention) {
  const Graph graph = layers_in(std::vector(3, Encoding::f16));
  const Placer placer = {graph, {1, 1}};
  EXPECT_EQ(sides(placer.with_offloading(placer.last_layers(1))), "ccocoGGG");
}

TEST(Placing, OffloadsOnlyBlocksThatRepayTheUpload) {
  // Uploading 20 GB takes 2 s. A token takes 20 ms on the CPU and 1 ms on the GPU, and a tenth of those in a mixture.
  const Speeds speeds = {.cpu_prefill = 1e12, .gpu_prefill = 2e13, .upload = 1e10};
  EXPECT_EQ(speeds.tokens_worth_offloading(20e9, 20e9, 2048), 256);
  EXPECT_EQ(speeds.tokens_worth_offloading(20e9, 2e9, 2048), 2048);
  EXPECT_EQ(speeds.tokens_worth_offloading(20e9, 2e9, 1024), 0);
}

TEST(Placing, CanLeaveTheExpertsAloneOnTheCpu) {
  const LoadedModel model(open_checkpoint(fixture("models/qwen3moe")));
  const Graph& graph = model.network.graph;
  const Placement placement = Placer{graph, {1, 1}, experts_on_cpu({.cpu_experts = true})}.last_layers(99);
  for (size_t n = 0; n < graph.nodes().size(); ++n)
    EXPECT_NE(placement.is_on_gpu(n), std::holds_alternative<ExpertMatmul>(graph.nodes()[n].op));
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

TEST(Planning, ASubmissionHasBoundedWorkOrOneLaunch) {
  std::vector launches(6, gpu::copy_launch(0, 0, 0));
  for (size_t i = 0; const double work : {4, 5, 2, 30, 0, 10}) launches[i++].work = work;
  std::vector<size_t> sizes;
  for (const std::span<const gpu::Launch> each : gpu::submissions_of(launches, 10)) sizes.push_back(each.size());
  EXPECT_EQ(sizes, (std::vector<size_t>{2, 1, 1, 2}));
}

#if INFER_HAS_VULKAN
TEST(VulkanCards, AQueueWithoutGraphicsComesFirst) {
  using Families = std::vector<VkQueueFamilyProperties>;
  constexpr VkQueueFlags kAll = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
  EXPECT_EQ(gpu::compute_family(Families{{kAll}, {VK_QUEUE_TRANSFER_BIT}, {VK_QUEUE_COMPUTE_BIT}}), 2);
  EXPECT_EQ(gpu::compute_family(Families{{VK_QUEUE_TRANSFER_BIT}, {kAll}}), 1);
  EXPECT_FALSE(gpu::compute_family(Families{{VK_QUEUE_GRAPHICS_BIT}}));
}

TEST(VulkanCards, SubgroupsHaveTheCardsOwnWidth) {
  EXPECT_EQ(gpu::native_subgroup_size(0x8086, 8, 32), 16);
  EXPECT_EQ(gpu::native_subgroup_size(0x1002, 32, 64), 32);
  EXPECT_EQ(gpu::native_subgroup_size(0x1002, 64, 64), 64);
}
#endif

}  // namespace
}  // namespace infer::test
