#include "base/format.h"
#include "formats/gguf.h"
#include "library/mtp_file.h"
#include "library/opening.h"
#include "quantize/convert.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

using Tokens = std::vector<Token>;

Tokens count_up(Token first, Token end) {
  Tokens tokens;
  while (first < end) tokens.push_back(first++);
  return tokens;
}

class Speculation : public ::testing::Test {
 protected:
  /// Checks that the result is the plain one, and returns how many steps it took.
  size_t steps_for(const Request& request, EngineOptions options) const {
    options.draft_token_cost = kFixedTokenCost;
    const Outcome plain = run_alone(model_, request, {.context_size = options.context_size, .speculate = false});
    Engine engine(model_, options);
    EXPECT_TRUE(run_all(engine, {request}).front() == plain);

    Request again = request;  // over whatever the drafts left in the cache
    again.prompt.insert(again.prompt.end(), plain.tokens.begin(), plain.tokens.end() - 1);
    again.logits_from = again.prompt.size() - 1;
    again.max_tokens = 1;
    EXPECT_TRUE(run_all(engine, {again}).front() == run_alone(model_, again));

    Engine counted(model_, options);
    return steps_in(counted, {request});
  }

  static size_t steps_in(Engine& engine, const std::vector<Request>& requests) {
    for (const Request& each : requests) engine.submit(each);
    size_t steps = 0;
    for (; !engine.idle(); ++steps) engine.step();
    return steps;
  }

  /// So hot that the shared random draws decide, and the text never repeats.
  static Request noisy() { return request({.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 30}); }

  static Request request(Sampling sampling) {
    return {.prompt = count_up(0, 20), .sampling = std::move(sampling), .max_tokens = 300, .ignore_eos = true};
  }

  /// Mostly one token, so that draft tokens are often right and often wrong.
  static Sampling repetitive(uint64_t seed) { return {.logit_bias = {{258, 8}}, .top_p = 1, .min_p = 0, .seed = seed}; }

  Model model_{fixture("models/qwen2.gguf")};
};

TEST_F(Speculation, LookupGivesTheSameTokensAndLogits) {
  EXPECT_LT(steps_for(request({.temperature = 0}), {}), 300);
  for (const uint64_t seed : {1, 2, 3}) EXPECT_LT(steps_for(request(repetitive(seed)), {}), 250);
  EXPECT_LT(steps_for(request(repetitive(4)), {.context_size = 130, .batch_size = 3}), 110);
}

TEST_F(Speculation, SeveralRequestsDraftInOneStep) {
  const std::vector<Request> requests = {request(repetitive(1)), request(repetitive(2)), request(repetitive(3))};
  Engine plain(model_, {.speculate = false});
  Engine drafting(model_, {.draft_token_cost = kFixedTokenCost});
  EXPECT_LT(steps_in(drafting, requests), 250);
  EXPECT_TRUE(run_all(drafting, requests) == run_all(plain, requests));
}

TEST_F(Speculation, AnEarlierAnswerIsADraftForTheSameSaltAlone) {
  Engine engine(model_, {.draft_token_cost = kFixedTokenCost});
  Request other = noisy();
  other.cache_salt = "another";
  EXPECT_GT(steps_in(engine, {noisy()}), 280);
  EXPECT_GT(steps_in(engine, {other}), 280);
  EXPECT_LT(steps_in(engine, {noisy()}), 20);
  EXPECT_TRUE(run_all(engine, {noisy()}).front() == run_alone(model_, noisy(), {.speculate = false}));
}

TEST_F(Speculation, ForcedTextThatALongerTokenMightSpellIsADraft) {
  Request forced = request({.logit_bias = {{260, -1000}}});  // "?\n", from tests/fixtures/make_models.py
  forced.constraint = Constraint::of_grammar(model_, R"(root ::= ([a-z] "?" [\na-z]){40})");
  Engine plain(model_, {.speculate = false});
  EXPECT_LT(steps_for(forced, {}), steps_in(plain, {forced}) - 30);
}

class MtpFile : public Speculation, public ::testing::WithParamInterface<std::string> {};

TEST_P(MtpFile, CanStandBesideTheModel) {
  const Scratch scratch;
  const Checkpoint whole = converted(open_checkpoint(fixture("models/" + GetParam())), "f32");
  const auto layers = static_cast<uint32_t>(*whole.metadata.integer(GetParam() + ".block_count") - 1);
  const auto is_mtp = [&](const Tensor& each) { return each.name.starts_with(str("blk.{}.", layers)); };
  // As llama.cpp's converter writes them with --mtp and with --no-mtp.
  Checkpoint head = whole;
  std::erase_if(head.tensors, [&](const Tensor& each) { return each.name.starts_with("blk.") && !is_mtp(each); });
  Checkpoint bare = whole;
  std::erase_if(bare.tensors, is_mtp);
  bare.metadata.set(GetParam() + ".block_count", layers);
  bare.metadata.erase(GetParam() + ".nextn_predict_layers");
  if (const std::string key = GetParam() + ".attention.compress_ratios"; bare.metadata.contains(key)) {
    const std::vector<int64_t> ratios = bare.metadata.integers(key);
    bare.metadata.set(key, std::vector<int32_t>(ratios.begin(), ratios.end() - 1));
  }
  write_gguf(head, scratch / "head.gguf");
  write_gguf(bare, scratch / "bare.gguf");
  write_gguf(whole, scratch / "whole.gguf");

  EXPECT_TRUE(is_mtp_head(scratch / "head.gguf"));
  EXPECT_FALSE(is_mtp_head(scratch / "whole.gguf") || is_mtp_head(fixture("models/qwen35")));
  EXPECT_REFUSED(with_mtp_head(model_, scratch / "head.gguf"), "does not fit the model: it is of another family");
  EXPECT_REFUSED(Model(scratch / "head.gguf"), "only an MTP head; give the whole model with -m");
  model_ = Model(scratch / "whole.gguf");
  const size_t with_own = steps_for(noisy(), {});
  model_ = Model(scratch / "bare.gguf");
  EXPECT_GT(steps_for(noisy(), {}), with_own + 50);
  model_ = with_mtp_head(model_, scratch / "head.gguf");
  EXPECT_EQ(steps_for(noisy(), {}), with_own);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, MtpFile, ::testing::Values("qwen35", "qwen4exp"),
                         [](const auto& tested) { return tested.param; });

TEST_F(Speculation, AnAnswerCanEndInsideADraft) {
  Request stopped = request({.logit_bias = {{258, 1000}}});
  stopped.stop = {join(std::vector<std::string>(37, "the"), " ")};
  EXPECT_LT(steps_for(stopped, {}), 20);
}

TEST_F(Speculation, ADraftModelGivesTheSameTokensAndLogits) {
  const Scratch scratch;
  write_gguf(converted(read_gguf(fixture("models/qwen2.gguf")), "q8_0"), scratch / "draft.gguf");
  write_gguf(converted(read_gguf(fixture("models/qwen2.gguf")), "f32"), scratch / "large.gguf");
  model_ = Model(scratch / "large.gguf");  // so that the draft is cheap enough to be used
  const Request sampled = request({.repeat_penalty = 1.3F, .temperature = 1.5, .seed = 1});
  EXPECT_LT(steps_for(sampled, {.draft_model = Model(scratch / "draft.gguf")}), steps_for(sampled, {}) - 50);

  Request past_its_context = sampled;  // and it drafts badly
  past_its_context.max_tokens = 340;
  steps_for(past_its_context, {.draft_model = Model(fixture("models/gpt2.gguf"))});
}

TEST_F(Speculation, ADraftModelWithAnotherVocabularyIsRefused) {
  const Scratch scratch;
  const Model other(changed_model(scratch, "qwen2", R"({"model": {"vocab": {"A": 33, "B": 32}}})", "tokenizer.json"));
  EXPECT_REFUSED(Engine(model_, {.draft_model = other}), "another vocabulary");
}

}  // namespace
}  // namespace infer::test
