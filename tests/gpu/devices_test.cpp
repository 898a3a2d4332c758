// What every GPU must do. CUDA and Metal run on stand-ins, and Vulkan on whatever the machine has.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "backend/cpu.h"
#include "backend/tested_gpu.h"
#include "base/format.h"
#include "engine/gpu_choice.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "library/opening.h"
#include "library/residence.h"
#include "quantize/calibration.h"
#include "quantize/convert.h"
#include "quantize/mmproj.h"
#include "tests/support/encoders.h"
#include "tests/support/products.h"
#include "tests/support/running.h"
#include "tests/support/seeing.h"

namespace infer::test {
namespace {

/// The short one has the common kernels, in launches that are cut small as for a slow card.
void expect_right(const char* api, bool is_short = false, bool is_plain = false) {
  SelfTest test = selftest_of(find_gpu(api), {.is_plain = is_plain, .submission_work = is_short ? 1e5 : 0});
  if (is_short) test.subjects = {"product Q4_K", "product F16", "product IQ2_XS", "experts Q4_K", "attention 1"};
  size_t checked = 0;
  test.on_check = [&](const Check& check) {
    EXPECT_TRUE(check.passed()) << check.name << ": " << join(check.errors, " ");
    EXPECT_TRUE(check.is_exact) << check.name;
    ++checked;
  };
  EXPECT_TRUE(test.run());
  const auto readable = std::ranges::count_if(encodings(), [](const auto& each) { return each.decode != nullptr; });
  EXPECT_EQ(checked, is_short ? 13 : 3 * readable + 47);
}

std::vector<Token> prompt(size_t length, Token seed) {
  std::vector<Token> tokens(length);
  for (size_t i = 0; i < length; ++i) tokens[i] = static_cast<Token>((i * i * 7 + (i < 70 ? 0 : seed)) % 250);
  return tokens;
}

class OnDevice : public ::testing::TestWithParam<const char*> {
 protected:
  /// Prompts that share a page and a bit, in ragged steps.
  static std::vector<float> logits(const Model& model, EngineOptions options) {
    options.batch_size = 50;
    // The bounds are for the GPU's rounding, so layers on the CPU leave the inputs of BF16 weights unrounded.
    options.round_to_bf16 = false;
    Engine engine(model, options);
    std::vector<float> all;
    for (const Outcome& outcome : run_all(engine, {{.prompt = prompt(101, 1), .max_tokens = 0},
                                                   {.prompt = prompt(3, 0), .max_tokens = 0},
                                                   {.prompt = prompt(90, 2), .max_tokens = 0, .logits_from = 80}})) {
      all.insert(all.end(), outcome.logits.begin(), outcome.logits.end());
    }
    return all;
  }

  /// Of the worst row but for one in fifty: where two experts nearly tie, rounding may choose the other.
  static float error_of(const Model& model, const EngineOptions& options) {
    const std::vector<float> found = logits(model, options);
    const std::vector<float> right = logits(model, {.cache_type = options.cache_type, .device = "reference"});
    const size_t width = model.vocabulary_size();
    std::vector<float> errors;
    for (size_t first = 0; first < right.size(); first += width)
      errors.push_back(
          largest_difference(std::span(found).subspan(first, width), std::span(right).subspan(first, width)));
    std::ranges::sort(errors, std::greater());
    const Metadata& keys = internals(model)->checkpoint.metadata;
    return errors[keys.contains(*keys.text("general.architecture") + ".expert_count") ? errors.size() / 50 : 0];
  }

  /// Halves keep three digits of logits that reach about ten.
  static constexpr float kTolerance = 0.03F;
};

TEST_P(OnDevice, CalibratesAsTheCpuDoes) {
  Machine cpu(1);
  Machine machine(1);
  machine.gpu.emplace(find_gpu(GetParam()));
  const double error = factor_error(9, 1024, 1024, machine);
  EXPECT_LT(error, 0.04);
  // CUDA's halves show that the device has done it. The others may round as the CPU does.
  EXPECT_TRUE(error != factor_error(9, 1024, 1024, cpu) || machine.gpu->info().api != "cuda");

  const LoadedModel model(open_checkpoint(fixture("models/qwen35moe")));
  const auto costs = [&](Machine& used) {
    const Scratch work;
    return Calibration(model, {prompt(48, 1), 24}, kFastEffort, true, SavedWork(work.path()), used,
                       [](auto... /*counts*/) {})
        .costs();
  };
  const auto expected = costs(cpu);
  const auto found = costs(machine);
  EXPECT_NE(found, expected);
  for (const auto& [name, own] : expected) EXPECT_NEAR(std::log(found.at(name)[0] / own[0]), 0, 0.7) << name;
}

TEST_P(OnDevice, EveryOpAndEncodingMatchesTheReference) { expect_right(GetParam()); }

TEST_P(OnDevice, EveryFamilyMatchesTheReference) {
  std::vector<const char*> families = {"llama", "qwen2", "qwen3", "gpt2"};
  families.insert(families.end(), std::begin(kLaterFamilies), std::end(kLaterFamilies));
  for (const char* family : families) {
    const Scratch scratch;
    write_gguf(converted(open_checkpoint(fixture(str("models/{}", family))), "f32"), scratch / "model.gguf");
    const Model model(scratch / "model.gguf");
    // Packed experts take inputs that are rounded to bytes, as on the CPU.
    const bool is_packed = std::string_view(family).ends_with("mxfp4");
    const float tolerance = is_packed ? 1.5F * error_of(model, {.cache_type = "f32", .device = "cpu"}) : 2e-4F;
    EXPECT_LT(error_of(model, {.cache_type = "f32", .device = GetParam()}), tolerance) << family;
  }
}

TEST_P(OnDevice, EncodersMatchSentenceTransformers) {
  for (const char* name : kEncoders) {
    const Scratch scratch;
    write_gguf(converted(open_checkpoint(fixture(str("encoders/{}", name))), "f32"), scratch / "model.gguf");
    EXPECT_LT(encoder_error(scratch / "model.gguf", name, {.device = GetParam()}), 1e-4) << name;
    EXPECT_THAT(Embedder(Model(scratch / "model.gguf"), {.device = GetParam()}).options().device,
                ::testing::StartsWith(GetParam()));
  }
}

TEST_P(OnDevice, TowersMatchTransformers) {
  for (const char* name : kSeeingModels) {
    const Scratch scratch;
    const std::string folder = fixture(str("seeing/{}", name));
    write_gguf(converted(open_checkpoint(folder), "f32"), scratch / "model.gguf");
    write_gguf(mmproj_of(Model(folder), "f32").value(), scratch / "mmproj-model.gguf");
    EXPECT_LT(seeing_error(Model(scratch / "model.gguf"), name, {.cache_type = "f32", .device = GetParam()}), 2e-4)
        << name;
  }
}

TEST_P(OnDevice, AdaptersMatchTheReference) {
  const Adapter adapters[] = {{fixture("adapters/qwen3"), 0.5}, {fixture("adapters/qwen3.gguf"), 1}};
  const Model model(fixture("models/qwen3"), adapters);
  for (const size_t layers : {1, 2})
    EXPECT_LT(error_of(model, {.device = GetParam(), .gpu_layers = layers}), kTolerance);
}

TEST_P(OnDevice, ExpertsCanStayOnTheCpu) {
  for (const char* family : {"models/qwen35moe", "models/gemma4moe"})
    EXPECT_LT(error_of(Model(fixture(family)), {.device = GetParam(), .cpu_experts = true}), kTolerance) << family;
}

TEST_P(OnDevice, TheExpertsOfOneLayerCanStayInTheCpusOwnMemory) {
  const EngineOptions options = {.device = GetParam(), .cpu_experts_in = [](size_t layer) { return layer == 0; }};
  const Model model = made_resident(Model(fixture("models/qwen35moe")), {.is_copied = true}, options);
  const Checkpoint& checkpoint = internals(model)->checkpoint;
  EXPECT_GT(internals(model)->resident_bytes, 3 * checkpoint.find("blk.0.ffn_down_exps.weight")->bytes());
  EXPECT_LT(internals(model)->resident_bytes, checkpoint.tensor_bytes() / 2);
  EXPECT_LT(error_of(model, options), kTolerance);
}

TEST_P(OnDevice, LayersThatShareKeysCanBeSplit) {
  EXPECT_LT(error_of(Model(fixture("models/gemma4")), {.device = GetParam(), .gpu_layers = 3}), kTolerance);
}

TEST_P(OnDevice, LayersCanBeSplitWithTheCpu) {
  const Model model(fixture("models/qwen3"));
  const EngineOptions options = {.device = GetParam(), .gpu_layers = 1};
  EXPECT_LT(error_of(model, options), kTolerance);
  const EngineOptions resolved = Engine(model, options).options();
  EXPECT_TRUE(resolved.device.starts_with(GetParam()));
  EXPECT_EQ(resolved.gpu_layers, 1);
  EXPECT_TRUE(resolved.speculate);
}

TEST_P(OnDevice, TopKGivesTheTokensThatAllLogitsDo) {
  const Model model(fixture("models/llama"));
  for (const int top_k : {1, 2, 40}) {
    const Request request = {
        .prompt = prompt(5, 0), .sampling = {.top_k = top_k, .temperature = 3}, .max_tokens = 12, .ignore_eos = true};
    Engine engine(model, {.device = GetParam()});
    engine.submit(request);
    std::vector<Token> tokens;
    while (!engine.idle()) {
      for (const Update& update : engine.step()) tokens.push_back(*update.token);
    }
    EXPECT_EQ(tokens, run_alone(model, request, {.device = GetParam()}).tokens) << top_k;
  }
}

TEST_P(OnDevice, TopKHasTheLargestAndWhatIsNotFinite) {
  constexpr size_t kWidth = 5000;
  std::vector<float> rows(2 * kWidth, -1);
  for (const size_t column : {4989, 17, 2600}) rows[column] = 1;
  rows[4995] = 9;  // past the columns that count
  rows[kWidth + 3000] = NAN;
  Graph graph;
  const Value value = graph.add(SelectRows{graph.add(Embed{Tensor::of_floats("", {2, kWidth}, rows)})});
  graph.keep(value);
  const Gpu gpu(find_gpu(GetParam()));
  const auto backend = gpu.make_backend(graph, {2, 2});
  backend->step({.tokens = {0, 1}, .segments = {{0, 2, 0, {}}}, .outputs = {0, 1}, .top_k = {value, 4990, 3}});
  Backend::Entries entries;
  backend->read_top_k(0, entries);
  std::vector<int32_t> positive;
  for (size_t i = 0; i < entries.columns.size(); ++i) {
    if (entries.numbers[i] > 0) positive.push_back(entries.columns[i]);
  }
  EXPECT_EQ(positive, (std::vector{17, 2600, 4989}));
  EXPECT_LT(entries.columns.size(), 400);
  backend->read_top_k(1, entries);
  EXPECT_EQ(std::ranges::count_if(entries.numbers, [](float number) { return std::isnan(number); }), 1);
}

INSTANTIATE_TEST_SUITE_P(Gpu, OnDevice, ::testing::Values("vulkan", "cuda", "metal"),
                         [](const auto& tested) { return tested.param; });

TEST(VulkanPlain, CommonEncodingsMatchTheReference) { expect_right("vulkan", true, true); }

TEST(VulkanPlain, ADeviceThatDoesNotAnswerInTimeIsLost) {
  const Gpu gpu(find_gpu("vulkan"));
  const ScopedVariable impatient("INFER_GPU_TIMEOUT", "0.000001");
  EXPECT_REFUSED(gpu.copy_rate(), "it does not answer");
  std::this_thread::sleep_for(std::chrono::seconds(1));  // its threads must not be at work when the process ends
}

TEST(VulkanCooperative, CommonEncodingsMatchTheReference) { expect_right("vulkan", true); }

TEST(StandIn, AmpereMultipliesByWarps) {
  const ScopedVariable ampere("STAND_IN_CAPABILITY", "80");
  expect_right("cuda", true);
}

TEST(StandIn, TuringRunsOnThePortableKernels) {
  const ScopedVariable turing("STAND_IN_CAPABILITY", "75");
  expect_right("cuda");
}

TEST(MetalStandIn, ThePortableKernelsRunWithoutAResidencySet) {
  const ScopedVariable ventura("STAND_IN_MACOS", "13");
  expect_right("metal", true, true);
}

TEST(MetalStandIn, AFailedCommandBufferIsALostDevice) {
  const ScopedVariable failing("STAND_IN_AFTER", "0");
  EXPECT_REFUSED(Gpu(find_gpu("metal")).copy_rate(), "has stopped working (the GPU has hung)");
}

}  // namespace
}  // namespace infer::test
