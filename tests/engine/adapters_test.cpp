// LoRA adapters against peft. INFER_ADAPTERS names another folder that make_adapters.py wrote.
#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/files.h"
#include "base/json.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "library/opening.h"
#include "quantize/convert.h"
#include "quantize/merge.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

namespace fs = std::filesystem;

std::string adapter(const std::string& name) {
  const char* other = std::getenv("INFER_ADAPTERS");
  return (other != nullptr ? other : fixture("adapters")) + "/" + name;
}

const Json& adapter_cases() {
  static const Json all = read_json(adapter("cases.json"));
  return all;
}

Request prompt(std::vector<float> scales = {}) {
  return {.prompt = adapter_cases()["tokens"].get<std::vector<Token>>(),
          .max_tokens = 0,
          .adapter_scales = std::move(scales)};
}

Model adapted(const std::string& base, const std::vector<Adapter>& adapters) {
  return {fs::path(fixture("models")) / base, adapters};
}

float error_of(const Model& model, const std::string& name, const char* device = "cpu") {
  const EngineOptions options = {.context_size = prompt().prompt.size(), .cache_type = "f32", .device = device};
  const std::vector<float> all = run_alone(model, prompt(), options).logits;
  std::vector<float> kept;
  for (const size_t position : adapter_cases()["positions"]) {
    const auto row = std::span(all).subspan(position * model.vocabulary_size(), model.vocabulary_size());
    kept.insert(kept.end(), row.begin(), row.end());
  }
  const float error = largest_difference(kept, tensor(read_gguf(adapter("cases.gguf")), name).decode_all());
  ::testing::Test::RecordProperty(device, str("{:.2g}", error));
  return error;
}

constexpr float kAdapterTolerance = 2e-4F;

class Adapted : public ::testing::TestWithParam<std::string> {
 protected:
  const std::string base_ = fs::path(fixture("models")) / adapter_cases()["bases"][GetParam()].get<std::string>();
  const Scratch scratch_;
};

TEST_P(Adapted, MatchesPeft) {
  const Model model = adapted(base_, {{adapter(GetParam())}});
  for (const char* device : {"reference", "cpu"})
    EXPECT_LT(error_of(model, GetParam(), device), kAdapterTolerance) << device;
}

TEST_P(Adapted, MatchesPeftOnAGgufBase) {
  write_gguf(converted(open_checkpoint(base_), ""), scratch_ / "base.gguf");
  EXPECT_LT(error_of(adapted(scratch_ / "base.gguf", {{adapter(GetParam())}}), GetParam()), kAdapterTolerance);
}

TEST_P(Adapted, MatchesPeftOnceMerged) {
  write_gguf(converted(merged(adapted(base_, {{adapter(GetParam())}})), "f32"), scratch_ / "all.gguf");
  EXPECT_LT(error_of(Model(scratch_ / "all.gguf"), GetParam()), kAdapterTolerance);
}

TEST_P(Adapted, IsTheBaseAtScaleZero) {
  EXPECT_EQ(run_alone(adapted(base_, {{adapter(GetParam())}}), prompt({0})), run_alone(Model(base_), prompt()));
}

std::vector<std::string> adapter_case_names() {
  std::vector<std::string> names;
  for (const auto& entry : adapter_cases()["bases"].items()) names.push_back(entry.key());
  return names;
}

INSTANTIATE_TEST_SUITE_P(Peft, Adapted, ::testing::ValuesIn(adapter_case_names()),
                         [](const auto& tested) { return tested.param; });

Model with_both(const std::string& base = "llama") {
  return adapted(base, {{adapter("llama"), 0.5}, {adapter("llama_stabilized"), -2}});
}

TEST(Adapters, AreReadFromGgufAndFromAPeftFile) {
  EXPECT_LT(error_of(adapted("qwen3.gguf", {{adapter("qwen3.gguf")}}), "qwen3"), kAdapterTolerance);
  EXPECT_LT(error_of(adapted("qwen3", {{adapter("qwen3/adapter_model.safetensors")}}), "qwen3"), kAdapterTolerance);
}

TEST(Adapters, AddUpWithTheirScales) {
  EXPECT_LT(error_of(with_both("llama-00001-of-00003.gguf"), "both"), kAdapterTolerance);
  const Scratch scratch;
  write_gguf(converted(merged(with_both()), "f32"), scratch / "all.gguf");
  EXPECT_LT(error_of(Model(scratch / "all.gguf"), "both"), kAdapterTolerance);
}

TEST(Adapters, AddToQuantizedWeightsAsToTheirFloats) {
  const Scratch scratch;
  write_gguf(converted(open_checkpoint(fixture("models/llama")), "q8_0"), scratch / "small.gguf");
  write_gguf(converted(open_checkpoint(scratch / "small.gguf"), "f32"), scratch / "floats.gguf");
  const EngineOptions options = {.cache_type = "f32", .device = "reference"};
  EXPECT_LT(largest_difference(run_alone(with_both(scratch / "small.gguf"), prompt(), options).logits,
                               run_alone(with_both(scratch / "floats.gguf"), prompt(), options).logits),
            kAdapterTolerance);
}

TEST(Adapters, AddToPackedAndPermutedWeightsAsWhenMerged) {
  for (const char* format : {"mlx-4", "gptq-ordered-v1", "exl2-mixed"}) {
    const Scratch scratch;
    const std::string base = fixture("packed/") + format;
    const Checkpoint weights = open_checkpoint(base);
    Checkpoint file;
    file.metadata.set("general.type", std::string("adapter"));
    file.metadata.set("adapter.type", std::string("lora"));
    for (const std::string name : {"blk.0.attn_q.weight", "blk.0.ffn_gate.weight", "blk.0.ffn_down.weight"}) {
      const Tensor& matrix = tensor(weights, name);
      file.tensors.push_back(Tensor::of_floats(name + ".lora_a", {1, matrix.columns()}, matrix.decode_rows(0, 1)));
      file.tensors.push_back(Tensor::of_floats(name + ".lora_b", {matrix.rows(), 1}, std::vector(matrix.rows(), 0.5F)));
    }
    write_gguf(file, scratch / "adapter.gguf");
    const Model model = adapted(base, {{scratch / "adapter.gguf"}});
    write_gguf(converted(merged(model), "f32"), scratch / "all.gguf");
    const auto logits = [](const Model& each) {
      return run_alone(each, {.prompt = {1, 2, 3}, .max_tokens = 0}, {.cache_type = "f32", .device = "reference"})
          .logits;
    };
    EXPECT_LT(largest_difference(logits(model), logits(Model(scratch / "all.gguf"))), kAdapterTolerance) << format;
    EXPECT_GT(largest_difference(logits(model), logits(Model(base))), 0.01) << format;
  }
}

TEST(Adapters, AreMixedInOneStepAndShareNoCache) {
  const Model model = with_both();
  std::vector<Request> requests = {prompt({1, 0}), prompt({0, 0}), prompt(), prompt({0, 1}), prompt({1, 0})};
  std::vector<Outcome> alone;
  for (Request& request : requests) {
    request.max_tokens = 8;
    request.logits_from = request.prompt.size() - 1;
    alone.push_back(run_alone(model, request));
  }
  EXPECT_NE(alone[0].logits, alone[1].logits);
  Engine engine(model);
  for (int round = 0; round < 2; ++round) EXPECT_EQ(run_all(engine, requests), alone);
  for (size_t i = 0; i < 4; ++i) engine.submit(requests[i]);
  const std::span<const Update> updates = engine.step();
  ASSERT_EQ(updates.size(), 4);
  EXPECT_GT(updates[0].reused_tokens, 0);
  EXPECT_REFUSED(engine.submit(prompt({1, 1, 1})), "has 2 adapters");
  EXPECT_REFUSED(engine.submit(prompt({NAN})), "finite");
}

TEST(Adapters, OfAnotherBaseAreRefused) {
  EXPECT_REFUSED(adapted("mistral", {{adapter("llama")}}),
                 "adapters/llama does not fit this model: its blk.0.attn_output.weight");
  EXPECT_REFUSED(adapted("mistral", {{adapter("llama_stabilized")}}), "it brings another output.weight");
  EXPECT_REFUSED(adapted("granite", {{adapter("qwen2")}}), "for the family qwen2, not granite");
  EXPECT_REFUSED(adapted("llama", {{adapter("qwen35")}}), "which the model lacks");
  EXPECT_REFUSED(adapted("llama", {{adapter("qwen3.gguf")}}), "for the family 'qwen3', not llama");
  EXPECT_REFUSED(adapted("llama", {{fixture("models/qwen3.gguf")}}), "is not a LoRA adapter");
  EXPECT_REFUSED(adapted("llama", {{fixture("models/qwen3")}}), "has no adapter_config.json");
  EXPECT_REFUSED(Model(adapter("gpt2")), "give it to --lora, and its base 'gpt2' as the model");
  EXPECT_REFUSED(Model(adapter("qwen3.gguf")), "is a LoRA adapter");

  const Scratch scratch;
  Checkpoint rescaled = converted(open_checkpoint(fixture("models/llama")), "");
  rescaled.metadata.set(kRescaledKey, true);
  write_gguf(rescaled, scratch / "model.gguf");
  EXPECT_REFUSED(with_both(scratch / "model.gguf"), "without --rescale");
}

TEST(Adapters, ThatDoMoreThanLoraAreRefused) {
  const std::vector<std::array<std::string, 2>> changes = {
      {R"({"use_dora": true})", "use_dora"},
      {R"({"peft_type": "IA3"})", "peft_type"},
      {R"({"bias": "all"})", "bias"},
      {R"({"modules_to_save": ["norm"]})", "modules_to_save"},
      {R"({"arrow_config": {"top_k": 1}})", "arrow_config"},
      {R"({"init_lora_weights": "pissa_niter_4"})", "init_lora_weights"},
      {R"({"lora_alpha": 1e300})", "not finite"},
      {R"({"alpha_pattern": {"(": 1}})", "alpha_pattern"},
      {R"({"alpha_pattern": {"(.*)*(.*)*\\d\\d": 1}})", "alpha_pattern"}};
  for (const auto& each : changes) {
    const Scratch scratch;
    fs::copy(adapter("llama"), scratch.path());
    Json config = read_json(scratch / "adapter_config.json");
    config.update(parse_json(each[0], ""));
    scratch.write("adapter_config.json", dump_json(config));
    EXPECT_REFUSED(adapted("llama", {{scratch.path()}}), each[1]);
  }
}

TEST(Adapters, ThatAreDamagedAreRefused) {
  const auto load = [](const std::function<void(Checkpoint&)>& change) {
    const Scratch scratch;
    Checkpoint file = read_gguf(adapter("qwen3.gguf"));
    change(file);
    write_gguf(file, scratch / "adapter.gguf");
    adapted("qwen3", {{scratch / "adapter.gguf"}});
  };
  const auto add = [](const std::string& name, size_t rows) {
    return [=](Checkpoint& file) {
      file.tensors.push_back(Tensor::of_floats(name + ".lora_a", {1, 32}, std::vector<float>(32)));
      file.tensors.push_back(Tensor::of_floats(name + ".lora_b", {rows, 1}, std::vector<float>(rows)));
    };
  };
  EXPECT_REFUSED(load([](Checkpoint& file) { file.tensors.pop_back(); }), "two factors");
  EXPECT_REFUSED(load([](Checkpoint& file) { file.tensors.clear(); }), "no factors");
  EXPECT_REFUSED(load([](Checkpoint& file) { file.tensors[0].name = "output_norm.weight"; }), "no LoRA factor");
  EXPECT_REFUSED(load(add("output_norm.weight", 1)), "cannot be adapted");
  EXPECT_REFUSED(load(add("blk.2.attn_q.weight", 96)), "which the model lacks");
}

TEST(Adapters, ThatNameAFactorTwiceAreRefused) {
  const Scratch scratch;
  fs::copy(adapter("llama"), scratch.path());
  const auto entry = [](int start) {
    return Json{{"dtype", "F32"}, {"shape", {1, 1}}, {"data_offsets", {start, start + 4}}};
  };
  std::string header = dump_json({{"base_model.model.x.lora_A.weight", entry(0)}, {"x.lora_A.weight", entry(4)}});
  header.resize(200, ' ');
  scratch.write("adapter_model.safetensors", "\xc8" + std::string(7, '\0') + header + std::string(8, '\0'));
  EXPECT_REFUSED(adapted("llama", {{scratch.path()}}), "two of 'x.lora_A.weight'");
}

}  // namespace
}  // namespace infer::test
