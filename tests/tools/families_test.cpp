// Each later family through the commands that write files.
#include <filesystem>

#include "tests/support/models.h"
#include "tests/tools/program.h"

namespace infer::test {
namespace {

class Quantizing : public Program, public ::testing::WithParamInterface<std::string> {
 protected:
  /// Of the file that `flags` make.
  double divergence(const std::string& flags) const {
    const Result result = shell(str("infer quantize $M/{} out.gguf -t 1 {}", GetParam(), flags));
    EXPECT_EQ(result.status, 0) << result.err;
    return json(
        str("infer perplexity -m out.gguf --reference $M/{} -f text -c 128 --chunks 4 -t 1", GetParam()))["kl_mean"];
  }
};

TEST_P(Quantizing, LosesLittleInEightBitsAndLessWithCalibration) {
  ASSERT_EQ(
      shell(str("seq 1000 1400 >text; infer imatrix -m $M/{} -f text -c 128 -o matrix.gguf -t 1", GetParam())).status,
      0);
  const double plain = divergence("Q4_0");
  EXPECT_LT(divergence("Q8_0"), plain / 4);
  EXPECT_LT(divergence("Q4_0 --imatrix matrix.gguf"), plain * 2);
  EXPECT_LT(divergence("Q4_0 --calibrate text --chunks 2"), plain);
  const uint64_t bytes = std::filesystem::file_size(scratch_ / "out.gguf") + 3000;
  EXPECT_LT(divergence(str("--size {} --calibrate text --chunks 2", bytes)), plain);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Quantizing,
                         ::testing::ValuesIn(std::vector<std::string>(std::begin(kLaterFamilies),
                                                                      std::end(kLaterFamilies))),
                         [](const auto& tested) { return tested.param; });

using Experts = Program;

TEST_F(Experts, InMxfp4StayAsTheyWereTrained) {
  for (const char* command :
       {"convert $M/gpt_oss_mxfp4 out.gguf --type f16", "quantize $M/gpt_oss_mxfp4 out.gguf Q8_0"}) {
    ASSERT_EQ(shell(str("infer {}", command)).status, 0);
    EXPECT_EQ(json("infer inspect out.gguf")["encodings"]["MXFP4"]["tensors"], 6);
  }
}

class OtherFormats : public Program, public ::testing::WithParamInterface<std::pair<const char*, const char*>> {};

TEST_P(OtherFormats, WorkInEveryCommand) {
  const std::string model = str("$M/../packed/{}", GetParam().first);
  EXPECT_EQ(json("infer inspect " + model)["format"], GetParam().second);
  const std::string answer = shell(str("infer -m {} -p Hello --raw -n 4 --temp 0 --cache-type f32", model)).out;
  EXPECT_FALSE(answer.empty());
  for (const char* command :
       {"convert {} out.gguf", "quantize {} out.gguf Q8_0 --allow-requantize --leave-output-tensor",
        "quantize {} out.gguf --bpw 8 --calibrate text --chunks 2 --allow-requantize"}) {
    const Result result = shell("seq 1000 1400 >text; infer " + str(fmt::runtime(command), model));
    ASSERT_EQ(result.status, 0) << command << result.err;
    // Rounding these models to eight bits costs about 0.001, and a wrong column or row more than 0.1.
    EXPECT_LT(json(str("infer perplexity -m out.gguf --reference {} -f text -c 64 --chunks 1", model))["kl_mean"], 0.02)
        << command;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Fixtures, OtherFormats,
    ::testing::Values(std::pair("mlx-4", "mlx"), std::pair("gptq-ordered-v2", "gptq"), std::pair("awq-4", "awq"),
                      std::pair("ct-4", "compressed-tensors"), std::pair("fp8-blocks", "fp8"),
                      std::pair("exl2-mixed", "exl2"), std::pair("genai-int4/model.onnx", "onnx"),
                      std::pair("optimum-scaled", "onnx"), std::pair("openvino-int4-qwen3", "openvino"),
                      std::pair("coreml-palette4/model.mlpackage", "coreml"), std::pair("torch-shards", "pytorch")));

using PackedModel = Program;

TEST_F(PackedModel, IsRoundedAgainOnlyOnRequestAndTheErrorIsTold) {
  expect_error("infer quantize $M/../packed/gptq-ordered-v2 out.gguf Q8_0", 1, "the model is GPTQ with 4 bits already");
  EXPECT_NE(shell("infer convert $M/../packed/awq-4 out.gguf").err.find("kept exactly"), std::string::npos);
  EXPECT_NE(
      shell("infer convert $M/../packed/fp8-blocks out.gguf").err.find("7 of 8 matrices cannot be written exactly"),
      std::string::npos);
}

using Inspect = Program;

TEST_F(Inspect, CountsTheCacheThatGrowsApartFromTheRest) {
  const auto memory = [&](const char* family) { return json(str("infer inspect $M/{}", family))["memory"]; };
  EXPECT_EQ(memory("gemma2")["cache_bytes_per_token"], 2 * 32 * 2);
  EXPECT_EQ(memory("gemma2")["cache_bytes_per_sequence"], 24 * 2 * 32 * 2);
  EXPECT_EQ(memory("lfm2")["cache_bytes_per_sequence"], 2 * 2 * 32 * 4);
  EXPECT_EQ(memory("deepseek3")["cache_bytes_per_token"], 2 * (32 + 8) * 2);
}

}  // namespace
}  // namespace infer::test
