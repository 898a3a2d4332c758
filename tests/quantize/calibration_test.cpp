#include "quantize/calibration.h"

#include <random>

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/transforms.h"
#include "library/facts.h"
#include "quantize/evaluation.h"
#include "quantize/rounder.h"
#include "quantize/sensitivity.h"
#include "quantize/written_corpus.h"
#include "tests/support/models.h"

namespace infer {
namespace {

constexpr Effort kUncorrected = {"", 0, 64, false};
constexpr Effort kCorrected = {"", 0, 64, true};

/// One tiny model, whose matrices are rounded to Q4_0.
class Subject {
 public:
  explicit Subject(const std::string& name) : model_(test::fixture("models/" + name)) { machine_.is_exact = true; }

  const Tensor& matrix(std::string_view name) const { return test::tensor(loaded_.checkpoint, name); }

  Corpus text(size_t chunks, unsigned seed = 0) const {
    Corpus corpus{std::vector<Token>(chunks * 32), 32};
    std::mt19937 random(seed);
    for (Token& token : corpus.tokens) token = static_cast<Token>(random() % 256);
    return corpus;
  }

  double cost(const Corpus& corpus, const std::string& name) {
    const std::vector<const Writable*> targets = targets_for(matrix(name));
    const Calibration calibration(loaded_, corpus, kUncorrected, true, SavedWork(work_.path()), machine_, progress);
    return calibration.costs().at(name)[std::ranges::find(targets, target_) - targets.begin()];
  }

  /// No names stand for all of the layers' matrices.
  std::vector<Tensor> calibrated(const Corpus& corpus, const Effort& effort, std::vector<std::string> names = {}) {
    if (names.empty()) {
      names = StagedModel(loaded_).names;
      std::erase_if(
          names, [&](const std::string& name) { return !name.starts_with("blk") || matrix(name).columns() % 32 != 0; });
    }
    std::map<std::string, const Writable*> targets;
    for (const std::string& name : names) targets[name] = target_;
    const SavedWork saved = Calibration(loaded_, corpus, effort, true, SavedWork(work_.path()), machine_, progress)
                                .round(targets, progress);
    std::vector<Tensor> results;
    results.reserve(names.size());
    for (const std::string& name : names) results.push_back(saved.load(name).tensors.at(0));
    return results;
  }

  Tensor plain(const std::string& name) { return rounded_by_squares(matrix(name), *target_, {}, machine_); }

  /// As floats, so that the inputs are not rounded too.
  double divergence(const std::vector<Tensor>& matrices, const Corpus& corpus) const {
    Checkpoint changed = loaded_.checkpoint;
    for (const Tensor& each : matrices)
      test::tensor(changed, each.name) = Tensor::of_floats(each.name, each.shape, each.decode_all());
    Engine reference(model_, {.threads = 1});
    Engine engine(model_of(changed), {.threads = 1});
    return evaluate(engine, &reference, corpus.chunks(), progress).divergence->mean;
  }

  Progress progress = [](std::string_view /*what*/, uint64_t /*done*/, uint64_t /*total*/) {};

 private:
  Model model_;
  const LoadedModel& loaded_ = *internals(model_);
  const Writable* target_ = find_writable(Encoding::q4_0);
  Machine machine_{2};
  test::Scratch work_;
};

void expect_prediction(const std::string& model, std::initializer_list<const char*> names) {
  Subject subject(model);
  const Corpus text = subject.text(64);
  for (const char* name : names) {
    const double ratio =
        subject.cost(text, name) / subject.divergence(subject.calibrated(text, kUncorrected, {name}), text);
    EXPECT_GT(ratio, 0.6) << name;
    EXPECT_LT(ratio, 2.2) << name;  // the damping is a loss that only other text would show
  }
}

TEST(Calibrating, PredictsTheDivergenceThatIsThenMeasured) {
  expect_prediction("qwen3.gguf",
                    {"token_embd.weight", "blk.0.attn_output.weight", "blk.1.ffn_up.weight", "output.weight"});
  expect_prediction("mixtral", {"blk.1.ffn_up_exps.weight", "blk.1.ffn_down_exps.weight"});
}

TEST(Calibrating, WhatTheFirstTokenPredictsDoesNotCount) {
  Subject subject("qwen3.gguf");
  EXPECT_EQ(subject.cost({subject.text(4).tokens, 1}, "blk.1.ffn_up.weight"), 0);
  EXPECT_GT(subject.cost({subject.text(4).tokens, 2}, "blk.1.ffn_up.weight"), 0);
}

TEST(Calibrating, InputsThatALoudOneSilencesCostTogether) {
  // The step of its block is 4, so the other inputs there become zero. The rest are stored exactly.
  std::vector<float> inputs(256, 1);
  inputs[0] = 4 * 127;
  const std::vector<float> gradient(256, 1);
  const Machine machine(1);
  EXPECT_NEAR(cost_of_eight_bits(inputs, gradient.data(), 32, machine.kernels), 31 * 31 / 2.0, 0.1);
  EXPECT_NEAR(cost_of_eight_bits(inputs, gradient.data(), 256, machine.kernels), 255 * 255 / 2.0, 0.1);
}

TEST(Calibrating, LaterMatricesMakeUpForEarlierOnes) {
  Subject subject("qwen3.gguf");
  const Corpus text = subject.text(64);
  const Corpus other = subject.text(64, 1);
  EXPECT_LT(subject.divergence(subject.calibrated(text, kCorrected), other),
            0.9 * subject.divergence(subject.calibrated(text, kUncorrected), other));
}

TEST(Calibrating, AnExpertThatFewTokensChoseIsNoWorseForIt) {
  Subject subject("mixtral");
  const Corpus other = subject.text(128, 1);
  for (const char* name : {"blk.1.ffn_up_exps.weight", "blk.1.ffn_down_exps.weight"}) {
    const Tensor plain = subject.plain(name);
    const Corpus few = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, 6};
    EXPECT_EQ(subject.calibrated(few, kCorrected, {name})[0].decode_all(), plain.decode_all()) << name;
    // These give an expert just enough tokens to count.
    EXPECT_LT(subject.divergence(subject.calibrated(subject.text(3), kCorrected, {name}), other),
              subject.divergence({plain}, other))
        << name;
  }
}

TEST(Calibrating, SavedWorkDependsOnEveryWeight) {
  const auto path_for = [](size_t changed) {
    std::vector<float> weights(4096 * 128);
    weights.at(changed) = 1;
    return saved_work_for({.tensors = {Tensor::of_floats("matrix", {4096, 128}, weights)}}, "folder").path("name");
  };
  EXPECT_EQ(path_for(100'000), path_for(100'000));
  EXPECT_NE(path_for(100'000), path_for(100'001));
  EXPECT_NE(path_for(400'000), path_for(400'001));
}

class Resuming : public ::testing::TestWithParam<const char*> {};

TEST_P(Resuming, GivesTheSameBytesWhereverItWasStopped) {
  for (const Effort& effort : {kUncorrected, kCorrected}) {
    Subject whole(GetParam());
    const Corpus text = whole.text(3);
    size_t all_reports = 0;
    whole.progress = [&](auto... /*counts*/) { ++all_reports; };
    const std::vector<Tensor> expected = whole.calibrated(text, effort);

    // No run is long enough to do it all, and each is a little longer, so that the stops fall in all kinds of places.
    Subject stopped(GetParam());
    std::vector<Tensor> found;
    size_t longest = 0;
    while (found.empty()) {
      stopped.progress = [left = ++longest](auto... /*counts*/) mutable {
        if (left-- == 0) throw Interrupted();
      };
      try {
        found = stopped.calibrated(text, effort);
      } catch (const Interrupted&) {
        ASSERT_LT(longest, all_reports / 2);
      }
    }
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(found[i].decode_all(), expected[i].decode_all()) << found[i].name;
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Resuming, ::testing::Values("qwen35moe", "gemma4"));

class WrittenCorpus : public ::testing::Test {
 protected:
  Corpus written(const CorpusPlan& plan) {
    const auto writer = [&] {
      ++writers_;
      return Chat(model_, {.threads = 1});
    };
    return write_corpus(model_, plan, writer, SavedWork(work_.path()), [](auto... /*counts*/) {});
  }

  std::string spelled(const Corpus& corpus) const {
    std::string text;
    for (const Token token : corpus.tokens) text += model_.piece(token);
    return text;
  }

  const Model model_{test::fixture("models/qwen3.gguf")};
  const ChatMessage question_ = {Role::user, {Text{"Why?"}}};
  test::Scratch work_;
  int writers_ = 0;
};

TEST_F(WrittenCorpus, HasAFinishedConversationInTheModelsTemplate) {
  const std::string expected = "<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\nBecause.";
  const ChatRequest finished = {.messages = {question_, {Role::assistant, {Text{"Because."}}}}};
  EXPECT_EQ(written({{finished}, model_.tokenize(expected).size(), 5}).tokens, model_.tokenize(expected));
  EXPECT_EQ(writers_, 0);
}

TEST_F(WrittenCorpus, TheDefaultHasDocumentsAndAnswersWithAndWithoutThinkingAndIsWrittenOnce) {
  const ChatRequest with_tool = {.messages = {question_}, .tools = {{"look"}}};  // which this template refuses
  const CorpusPlan plan = {{{.messages = {question_}}, with_tool}, 64, 12, {"Dear aunt,", "int main("}};
  const Corpus corpus = written(plan);
  EXPECT_EQ(corpus.tokens.size(), 12 * 64);
  // The template writes an exclamation mark when thinking is off.
  const std::string text = spelled(corpus);
  size_t prompts[2] = {};
  for (size_t at = 0; (at = text.find("assistant\n", at + 1)) != std::string::npos;)
    ++prompts[text[at + 10] == '!' ? 1 : 0];
  EXPECT_GT(prompts[0], 0);
  EXPECT_GT(prompts[1], 0);
  for (const std::string& opening : plan.openings) EXPECT_NE(text.find(opening), std::string::npos) << opening;
  EXPECT_EQ(written(plan).tokens, corpus.tokens);
  EXPECT_EQ(writers_, 1);
}

}  // namespace
}  // namespace infer
