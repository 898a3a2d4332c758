// Each family's logits against transformers', from every container and on every backend.
#include <nlohmann/json.hpp>

#include "backend/cpu.h"
#include "base/json.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "formats/transforms.h"
#include "library/opening.h"
#include "quantize/convert.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

const Json& cases() {
  static const Json all = read_json(fixture("models/cases.json"));
  return all;
}

Request prompt_only() { return {.prompt = cases()["tokens"].get<std::vector<Token>>(), .max_tokens = 0}; }

float error_of(const std::string& path, const std::string& name, const EngineOptions& options = {.cache_type = "f32"}) {
  const Model model(path);
  const std::vector<float> all = run_alone(model, prompt_only(), options).logits;
  std::vector<float> kept;
  for (const size_t position : cases()["positions"]) {
    const auto row = std::span(all).subspan(position * model.vocabulary_size(), model.vocabulary_size());
    kept.insert(kept.end(), row.begin(), row.end());
  }
  return largest_difference(kept, tensor(read_gguf(fixture("models/cases.gguf")), name).decode_all());
}

constexpr float kTolerance = 2e-4F;

class Families : public ::testing::TestWithParam<std::string> {
 protected:
  std::string folder() const {
    const Json& description = cases()["cases"][GetParam()];
    return changed_model(scratch_, description["folder"], dump_json(description.value("changes", Json::object())));
  }

  /// Only the reference multiplies such weights without rounding their inputs.
  static bool is_packed() { return GetParam().ends_with("mxfp4"); }

  /// Any rounding changes some of its choices, and the logits then jump. Each such family has a case without a choice.
  bool has_indexer_that_chooses() const {
    const LoadedModel model(open_checkpoint(folder()));
    return std::ranges::any_of(model.network.graph.nodes(), [](const Graph::Node& node) {
      const auto* indexer = std::get_if<Indexer>(&node.op);
      return indexer != nullptr && indexer->count * indexer->group < cases()["tokens"].size();
    });
  }

  Scratch scratch_;
};

TEST_P(Families, MatchTransformersFromTheFolder) {
  EXPECT_LT(error_of(folder(), GetParam(), {.cache_type = "f32", .device = "reference"}), kTolerance);
  if (is_packed()) return;
  for (const std::string_view isa : usable_instruction_sets()) {
    EXPECT_LT(error_of(folder(), GetParam(), {.cache_type = "f32", .isa = std::string(isa)}), kTolerance) << isa;
  }
  if (has_indexer_that_chooses()) return;
  // This bounds the cache's rounding alone, so the inputs of the BF16 weights stay unrounded.
  for (const char* type : {"auto", "f16"})
    EXPECT_LT(error_of(folder(), GetParam(), {.cache_type = type, .round_to_bf16 = false}), 0.02) << type;
}

TEST_P(Families, MatchTransformersAfterConverting) {
  write_gguf(converted(open_checkpoint(folder()), ""), scratch_ / "model.gguf");
  EXPECT_LT(
      error_of(scratch_ / "model.gguf", GetParam(), {.cache_type = "f32", .device = is_packed() ? "reference" : "cpu"}),
      kTolerance);
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& entry : cases()["cases"].items()) names.push_back(entry.key());
  return names;
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Families, ::testing::ValuesIn(case_names()),
                         [](const auto& tested) { return tested.param; });

TEST(LongRope, TakesTheShortFactorsForAShortPromptInAnyContext) {
  const Scratch scratch;
  const std::string folder = changed_model(scratch, "phi3", dump_json(cases()["cases"]["phi3_short"]["changes"]));
  EXPECT_LT(error_of(folder, "phi3_short", {.context_size = 4096, .cache_type = "f32"}), kTolerance);
}

// transformers drops its cache at that point, so each row of logits is that of the sequence so far as a prompt.
TEST(LongRope, EvaluatesASequenceAgainWhenItOutgrowsTheOriginalContext) {
  const Model model(fixture("models/phi3"));  // whose original context is 128
  const Request plain = {.prompt = std::vector<Token>(122, 7),
                         .sampling = {.logit_bias = {{7, 1000}}},
                         .max_tokens = 12,
                         .logits_from = 121};
  Request forced = plain;
  forced.sampling = {};
  forced.constraint = Constraint::of_grammar(model, R"(root ::= "1234567890123456789")");
  for (const Request& request : {plain, forced}) {
    Engine engine(model);
    const Outcome outcome = run_all(engine, {request}).front();
    ASSERT_EQ(outcome.tokens.size(), 12);
    std::vector<float> expected;
    Request so_far = {.prompt = request.prompt, .max_tokens = 0};
    for (const Token token : outcome.tokens) {
      so_far.logits_from = so_far.prompt.size() - 1;
      const std::vector<float> row = run_alone(model, so_far).logits;
      EXPECT_TRUE(run_all(engine, {so_far}).front().logits == row) << "from the cache, at " << so_far.prompt.size();
      expected.insert(expected.end(), row.begin(), row.end());
      so_far.prompt.push_back(token);
    }
    EXPECT_TRUE(outcome.logits == expected);
  }
}

TEST(SuppressedTokens, AreNeverGenerated) {
  const Scratch scratch;
  const Request request = {.prompt = {1}, .sampling = {.logit_bias = {{7, 1000}, {8, 500}}}, .max_tokens = 1};
  const Model model(changed_model(scratch, "gemma2", R"({"suppress_tokens": [7, 99999]})", "generation_config.json"));
  EXPECT_EQ(run_alone(model, request).tokens, std::vector<Token>{8});
}

TEST(OlderFiles, OfGptOssDoNotTruncateYarn) {
  const Scratch scratch;
  Checkpoint checkpoint = converted(open_checkpoint(fixture("models/gpt_oss")), "");
  checkpoint.metadata.erase("gpt-oss.rope.scaling.yarn_truncate");
  write_gguf(checkpoint, scratch / "model.gguf");
  EXPECT_LT(error_of(scratch / "model.gguf", "gpt_oss"), kTolerance);
}

TEST(OlderFiles, MayHoldAVisionModel) {
  const Scratch scratch;
  Checkpoint checkpoint = converted(open_checkpoint(fixture("models/gemma3")), "");
  for (const char* name : {"v.post_layernorm.weight", "mm.mm_soft_emb_norm.weight"})
    checkpoint.tensors.push_back(Tensor::of_floats(name, {2}, {1, 1}));
  write_gguf(checkpoint, scratch / "model.gguf");
  EXPECT_LT(error_of(scratch / "model.gguf", "gemma3"), kTolerance);
}

class ForeignGguf : public ::testing::TestWithParam<std::string> {
 protected:
  static std::string path() {
    return fixture("models/" + GetParam() + (GetParam() == "llama" ? "-00002-of-00003.gguf" : ".gguf"));
  }
};

TEST_P(ForeignGguf, MatchesTransformers) { EXPECT_LT(error_of(path(), GetParam()), kTolerance); }

TEST_P(ForeignGguf, HasTheTensorsThatWeImport) {
  const Checkpoint theirs = read_gguf(path());
  const Checkpoint ours = open_checkpoint(fixture("models/" + GetParam()));
  EXPECT_EQ(ours.tensors.size(), theirs.tensors.size());
  for (const Tensor& each : theirs.tensors)
    EXPECT_TRUE(tensor(ours, each.name).decode_all() == each.decode_all()) << each.name;
}

TEST_P(ForeignGguf, GivesTheSameBitsForAnyThreadsAndBatchSize) {
  const Scratch scratch;
  write_gguf(converted(read_gguf(path()), "q8_0"), scratch / "q8_0.gguf");
  for (const Model& model : {Model(path()), Model(scratch / "q8_0.gguf")}) {
    const Outcome first = run_alone(model, prompt_only(), {.batch_size = 512, .threads = 1});
    for (const auto& [batch, threads] : {std::pair<size_t, size_t>{1, 1}, {7, 2}, {512, 3}, {1, 3}}) {
      EXPECT_TRUE(run_alone(model, prompt_only(), {.batch_size = batch, .threads = threads}) == first)
          << batch << " " << threads;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, ForeignGguf, ::testing::Values("llama", "qwen2", "qwen3", "gpt2"),
                         [](const auto& tested) { return tested.param; });

/// Replaces two tensors of a layer by one that has, in each of its matrices, the first's rows and then the second's.
void fuse(Checkpoint& model, const std::string& first, const std::string& second, const std::string& both,
          bool transposes = false) {
  const Tensor upper = transposes ? for_each_matrix(tensor(model, first), transposed) : tensor(model, first);
  const Tensor lower = tensor(model, second);
  const size_t count = upper.shape.size() == 3 ? upper.shape[0] : 1;
  std::vector<float> weights;
  for (size_t i = 0; i < count; ++i) {
    for (const Tensor& part : {upper, lower})
      std::ranges::copy(part.decode_rows(i * part.rows() / count, part.rows() / count), std::back_inserter(weights));
  }
  const size_t rows = upper.rows() + lower.rows();
  std::erase_if(model.tensors, [&](const Tensor& each) { return each.name == first || each.name == second; });
  model.tensors.push_back(Tensor::of_floats(
      both, count == 1 || transposes ? Shape{rows, upper.columns()} : Shape{count, rows / count, upper.columns()},
      weights));
}

TEST(FusedTensors, AsOtherConvertersWriteThemMatchTransformers) {
  const Scratch scratch;
  Checkpoint qwen = open_checkpoint(fixture("models/qwen35moe"));
  fuse(qwen, "blk.1.attn_qkv.weight", "blk.1.attn_gate.weight", "blk.1.attn_qkv_gate.weight");
  fuse(qwen, "blk.1.ssm_beta.weight", "blk.1.ssm_alpha.weight", "blk.1.ssm_beta_alpha.weight");
  fuse(qwen, "blk.0.ffn_gate_exps.weight", "blk.0.ffn_up_exps.weight", "blk.0.ffn_gate_up_exps.weight");
  write_gguf(qwen, scratch / "qwen.gguf");
  EXPECT_LT(error_of(scratch / "qwen.gguf", "qwen35moe"), kTolerance);
  Checkpoint deepseek = open_checkpoint(fixture("models/deepseek3"));
  fuse(deepseek, "blk.0.attn_k_b.weight", "blk.0.attn_v_b.weight", "blk.0.attn_kv_b.weight", true);
  write_gguf(deepseek, scratch / "deepseek.gguf");
  EXPECT_LT(error_of(scratch / "deepseek.gguf", "deepseek3"), kTolerance);
  Checkpoint qwen4 = open_checkpoint(fixture("models/qwen4exp"));
  fuse(qwen4, "blk.1.hc_ffn_down.weight", "blk.1.hc_ffn_inject.weight", "blk.1.hc_ffn_down_inject.weight");
  write_gguf(qwen4, scratch / "qwen4.gguf");
  EXPECT_LT(error_of(scratch / "qwen4.gguf", "qwen4exp"), kTolerance);
}

class MtpHead : public ::testing::TestWithParam<std::string> {};

TEST_P(MtpHead, MatchesTransformersModules) {
  const LoadedModel model(open_checkpoint(fixture("models/" + GetParam())));
  const ModelGraph::MtpHead& layer = model.network.mtp_head.value();
  const std::vector<Token> tokens = prompt_only().prompt;
  const std::vector<uint32_t> pages = {0, 1, 2, 3, 4};
  const BackendOptions options = {tokens.size(), tokens.size(), CacheEncoding::f32};
  const auto target = make_cpu_backend(model.network.graph, options, "auto", 1);
  const auto draft = make_cpu_backend(layer.graph, options, "auto", 1);
  for (Backend* backend : {target.get(), draft.get()}) backend->reserve_pages({pages.size(), 0, 1});
  Batch batch = {{tokens.begin(), tokens.end() - 1}, {{0, tokens.size() - 1, 0, pages}}, cases()["positions"]};
  batch.outputs.pop_back();
  target->step(batch);
  draft->write(layer.given, target->read(layer.source));
  batch.tokens.assign(tokens.begin() + 1, tokens.end());
  draft->step(batch);
  EXPECT_LT(largest_difference(draft->read(layer.logits),
                               tensor(read_gguf(fixture("models/cases.gguf")), GetParam() + "_draft").decode_all()),
            kTolerance);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, MtpHead, ::testing::Values("qwen35", "qwen4exp"),
                         [](const auto& tested) { return tested.param; });

TEST(ScaleTensors, MultiplyEachExpertInEveryPassOfALoop) {
  const Scratch scratch;
  Checkpoint model = open_checkpoint(fixture("models/inkling2_loop"));
  for (const Tensor& stack : std::vector(model.tensors)) {
    if (!stack.name.ends_with("_exps.weight")) continue;
    std::vector<float> weights = stack.decode_all();
    for (size_t i = 0; i < weights.size(); ++i) weights[i] *= i < weights.size() / 2 ? 4 : 0.5F;
    tensor(model, stack.name) = Tensor::of_floats(stack.name, stack.shape, weights);
    model.tensors.push_back(Tensor::of_floats(stack.name.substr(0, stack.name.rfind('.')) + ".scale", {2}, {0.25F, 2}));
  }
  write_gguf(model, scratch / "scaled.gguf");
  EXPECT_LT(error_of(scratch / "scaled.gguf", "inkling2_loop"), kTolerance);
}

TEST(ScaleTensors, MultiplyTheirMatrix) {
  const Scratch scratch;
  Checkpoint scaled = read_gguf(fixture("models/qwen3.gguf"));
  for (const std::string name : {"blk.0.attn_v", "blk.1.ffn_gate", "output"}) {
    Tensor& matrix = tensor(scaled, name + ".weight");
    std::vector<float> weights = matrix.decode_all();
    for (float& weight : weights) weight *= 4;
    matrix = Tensor::of_floats(matrix.name, matrix.shape, weights);
    scaled.tensors.push_back(Tensor::of_floats(name + ".scale", {1}, {0.25F}));
    scaled.tensors.push_back(Tensor::of_floats(name + ".input_scale", {1}, {7}));
  }
  write_gguf(scaled, scratch / "scaled.gguf");
  const Request request{.prompt = {1, 2, 3}, .max_tokens = 0};
  EXPECT_EQ(run_alone(Model(scratch / "scaled.gguf"), request).logits,
            run_alone(Model(fixture("models/qwen3.gguf")), request).logits);
}

}  // namespace
}  // namespace infer::test
