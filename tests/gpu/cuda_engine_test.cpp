// What an engine does with several GPUs, a slow one, and one that fails. They are CUDA stand-ins.
#include <gmock/gmock.h>

#include "backend/gpu/records.h"
#include "backend/gpu_sample.h"
#include "backend/random_weights.h"
#include "base/files.h"
#include "base/strings.h"
#include "engine/setup.h"
#include "infer/embedder.h"
#include "library/facts.h"
#include "library/random_model.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;

class CudaEngine : public ::testing::Test {
 protected:
  static Request counting(size_t length, size_t answer) {
    std::vector<Token> tokens(length);
    for (size_t i = 0; i < length; ++i) tokens[i] = static_cast<Token>(i * i % 251);
    return {.prompt = tokens,
            .sampling = {.temperature = 0},
            .max_tokens = answer,
            .ignore_eos = true,
            .logits_from = length - 1};
  }

  /// The stand-in is far slower than the CPU, so its record is replaced by that of a better card.
  void pretend_speeds(const Model& model, double decode, double prefill, const char* cache_type = "auto") const {
    EXPECT_EQ(Engine(model, {.cache_type = cache_type}).options().device, "cpu");
    size_t replaced = 0;
    for (const auto& file : std::filesystem::directory_iterator(scratch_ / "infer/devices")) {
      const std::string key(before(read_file(file.path()), "\n"));
      if (!contains(key, "the speeds")) continue;
      gpu::remember(key, str("1 {} 1 {} 1", decode, prefill));
      ++replaced;
    }
    ASSERT_EQ(replaced, 1);
  }

  static std::string warnings_of(const auto& work) {
    ::testing::internal::CaptureStderr();
    work();
    return ::testing::internal::GetCapturedStderr();
  }

  const Model model_{fixture("models/qwen2")};
  Scratch scratch_;
  ScopedVariable caches_{"XDG_CACHE_HOME", scratch_.path().c_str()};
};

TEST_F(CudaEngine, AutoTakesAGpuOnlyForWhatItDoesFaster) {
  pretend_speeds(model_, 0.9, 1.1);
  EXPECT_EQ(set_up(*internals(model_), {}).gpu_arithmetic, "");
  EXPECT_EQ(Engine(model_, {.gpu_layers = 99}).options().device, "cuda:0");
  pretend_speeds(model_, 0.9, 5);
  const auto prefilling = set_up(*internals(model_), {});
  EXPECT_EQ(prefilling.options.device, "cpu");
  EXPECT_EQ(prefilling.offloaded_block, 128);
  EXPECT_EQ(set_up(*internals(model_), {.offloads_prompts = false}).gpu_arithmetic, "");
  pretend_speeds(model_, 3, 0.5);
  EXPECT_EQ(set_up(*internals(model_), {}).gpu_arithmetic, "");
  pretend_speeds(model_, 3, 5);
  EXPECT_EQ(Engine(model_).options().device, "cuda:0");
}

TEST_F(CudaEngine, ALongPromptPassesTheCpusWeightsThroughTheGpu) {
  const Model model(fixture("models/qwen35moe"));
  pretend_speeds(model, 3, 5, "f32");
  EngineOptions options = {.context_size = 512, .cache_type = "f32", .gpu_layers = 1, .cpu_experts = true};
  const Request request = counting(150, 2);
  const Outcome offloaded = run_alone(model, request, options);
  options.batch_size = 128;
  Engine engine(model, options);
  run_all(engine, {counting(100, 1)});  // the CPU's own work on these tokens must not be used
  EXPECT_TRUE(run_all(engine, {request})[0] == offloaded);
  options.offloads_prompts = false;
  const std::vector<float> logits = run_alone(model, request, options).logits;
  EXPECT_TRUE(logits != offloaded.logits);
  const Outcome right = run_alone(model, request, {.context_size = 512, .cache_type = "f32", .device = "reference"});
  EXPECT_LT(largest_difference(offloaded.logits, right.logits), 0.03);
}

TEST_F(CudaEngine, SeveralGpusGiveTheBitsOfOne) {
  const ScopedVariable two("STAND_IN_DEVICES", "2");
  for (const char* family : {"models/qwen3", "models/gemma4"}) {
    const Model model(fixture(family));
    Engine engine(model, {.device = "cuda", .tensor_split = {1, 1}});
    EXPECT_EQ(engine.options().device, "cuda:0,cuda:1");
    EXPECT_TRUE(run_all(engine, {counting(20, 3)})[0] == run_alone(model, counting(20, 3), {.device = "cuda:0"}))
        << family;
  }
  EXPECT_EQ(Engine(model_, {.device = "cuda"}).options().device, "cuda:0");
  EXPECT_EQ(Engine(model_, {.device = "cuda", .tensor_split = {0, 1}}).options().device, "cuda:1");
  EXPECT_EQ(Engine(model_, {.device = "cuda:1,cuda:0", .tensor_split = {1, 1}}).options().device, "cuda:1,cuda:0");
  EXPECT_REFUSED(Engine(model_, {.device = "cuda:1,cuda:1"}), "named twice");
  EXPECT_REFUSED(Engine(model_, {.tensor_split = {1, -1}}), "a tensor split takes");
}

TEST_F(CudaEngine, AModelThatIsTooLargeForOneGpuTakesTwo) {
  const Model model = model_of(random_checkpoint("small", "F32"));
  EngineOptions options = {.context_size = 64, .batch_size = 8, .device = "cuda", .offloads_prompts = false};
  Engine(model, options).idle();  // the tests take more memory
  const ScopedVariable small("STAND_IN_BYTES", "20000000");
  EXPECT_EQ(Engine(model, options).options().gpu_layers, 1);
  const ScopedVariable two("STAND_IN_DEVICES", "2");
  {
    const ScopedVariable large("STAND_IN_BYTES", "99000000");
    Engine(model, {.context_size = 64, .device = "cuda:1"}).idle();
  }
  const EngineOptions resolved = Engine(model, options).options();
  EXPECT_EQ(resolved.device, "cuda:0,cuda:1");
  EXPECT_EQ(resolved.gpu_layers, 2);
}

TEST_F(CudaEngine, AFaultAtRealWidthsIsFoundInTheModelsFirstLayers) {
  const ScopedVariable fault("STAND_IN_FAULT", "wrong-when-wide");
  EXPECT_EQ(Engine(model_, {.device = "cuda"}).options().device, "cuda:0");
  EXPECT_REFUSED(Engine(model_of(random_checkpoint("small", "Q8_0")), {.device = "cuda"}),
                 "gives wrong results on this model's first layers");
}

TEST_F(CudaEngine, WrongTensorCoresLeaveThePlainKernels) {
  const ScopedVariable fault("STAND_IN_FAULT", "wrong-on-tensor-cores");
  const Model model(fixture("models/qwen3"));
  std::vector<float> logits;
  EXPECT_THAT(warnings_of([&] { logits = run_alone(model, counting(20, 0), {.device = "cuda"}).logits; }),
              HasSubstr("so slower ones are used"));
  EXPECT_LT(largest_difference(logits, run_alone(model, counting(20, 0), {.device = "reference"}).logits), 0.03);
}

TEST_F(CudaEngine, RoundingThatDependsOnTheStepTurnsOffDraftsAndTheDisk) {
  const ScopedVariable fault("STAND_IN_FAULT", "inexact");
  const EngineOptions resolved = Engine(model_, {.device = "cuda", .disk_cache = scratch_ / "pages"}).options();
  EXPECT_FALSE(resolved.speculate);
  EXPECT_EQ(resolved.disk_cache, "");
  EXPECT_TRUE(Engine(model_, {.device = "cuda", .speculate_on_gpu = true}).options().speculate);
}

TEST_F(CudaEngine, RequestsGoOnOnTheCpuWheneverTheGpuIsLost) {
  const Model model(fixture("models/qwen35"));
  const std::vector<Request> requests = {counting(5, 8), counting(30, 3), counting(2, 1)};
  const EngineOptions options = {.batch_size = 16, .cache_type = "f32", .device = "cuda", .draft_token_cost = 0};
  Engine reference(model, {.cache_type = "f32", .device = "reference"});
  const std::vector<Outcome> right = run_all(reference, requests);
  for (int graphs = 2; graphs < 14; ++graphs) {
    Engine engine(model, options);
    const ScopedVariable fault("STAND_IN_FAULT", "lost");
    const ScopedVariable after("STAND_IN_AFTER", std::to_string(graphs).c_str());
    std::vector<Outcome> found;
    EXPECT_THAT(warnings_of([&] { found = run_all(engine, requests); }), HasSubstr("so the CPU goes on")) << graphs;
    EXPECT_EQ(engine.options().device, "cpu");
    for (size_t i = 0; i < right.size(); ++i) {
      EXPECT_EQ(found[i].tokens, right[i].tokens) << graphs;
      EXPECT_EQ(found[i].logits.size(), right[i].logits.size());
    }
  }
}

TEST_F(CudaEngine, EmbeddingGoesOnOnTheCpuWhenTheGpuIsLost) {
  const Model model(fixture("encoders/bert"));
  Embedder embedder(model, {.device = "cuda"});
  const std::array texts = {embedder.prepare("the sea is salty")};
  embedder.embed(texts);
  const ScopedVariable fault("STAND_IN_FAULT", "lost");
  EXPECT_EQ(embedder.embed(texts), Embedder(model, {.device = "cpu"}).embed(texts));
}

TEST_F(CudaEngine, LaunchesAreCutToEscapeAWatchdog) {
  const ScopedVariable turing("STAND_IN_CAPABILITY", "75");
  Graph graph;
  const Value input = graph.add(Embed{random_tensor("", {64, 256}, Encoding::f32, 1, 1)});
  graph.keep(graph.add(Matmul{input, {{{random_tensor("", {512, 256}, Encoding::q8_0, 1, 2)}}}}).front());
  const auto run = [&](double work) {
    const auto backend = Gpu(find_gpu("cuda"), {.submission_work = work}).make_backend(graph, {64, 64});
    backend->step({.tokens = std::vector<int32_t>(64, 3), .segments = {{0, 64, 0, {}}}});
    return std::vector(backend->read(graph.kept()[0]).begin(), backend->read(graph.kept()[0]).end());
  };
  const std::vector<float> whole = run(0);
  const ScopedVariable watchdog("STAND_IN_WATCHDOG", "3000000");
  EXPECT_THROW(run(0), GpuLost);
  EXPECT_TRUE(run(3e6) == whole);
}

TEST_F(CudaEngine, EachFailureIsOneError) {
  const auto open = [&](const char* device) { return Engine(model_, {.device = device, .gpu_layers = 99}).idle(); };
  EXPECT_TRUE(open("cuda"));
  EXPECT_REFUSED(open("cuda:1"), "there is no device 'cuda:1'");
  for (const auto& [name, value, message] : {std::tuple{"STAND_IN_BYTES", "3000000", "is out of memory"},
                                             {"STAND_IN_FAULT", "lost", "has stopped working"},
                                             {"STAND_IN_VERSION", "11040", "the NVIDIA driver has CUDA 11.4"},
                                             {"STAND_IN_CAPABILITY", "61", "older than Turing"}}) {
    const ScopedVariable changed(name, value);
    EXPECT_REFUSED(open("cuda"), message);
  }
  const ScopedVariable old("STAND_IN_VERSION", "11040");
  EXPECT_THAT(warnings_of([&] { EXPECT_EQ(Engine(model_).options().device, "cpu"); }),
              HasSubstr("the CPU is used, because the NVIDIA driver has CUDA 11.4"));
}

}  // namespace
}  // namespace infer::test
