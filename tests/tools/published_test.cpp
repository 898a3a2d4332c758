// The headers of published files, and what the commands that write a model say that they leave out.
#include <gmock/gmock.h>

#include "tests/support/models.h"
#include "tests/tools/program.h"

namespace infer::test {
namespace {

using PublishedHeaders = Program;

TEST_F(PublishedHeaders, AllOpenRightly) {
  const std::optional<std::string> checker = test_data("../published/check.py");
  if (!checker) GTEST_SKIP() << "the published headers are absent; set INFER_TEST_DATA";
  for (const auto& [command, least] :
       {std::pair{*checker, 30}, {str("{}' '{}", fixture("check_headers.py"), *checker), 14}}) {
    const Result result = shell(str("python3 -B '{}' '{}/infer'", command, PROGRAM_FOLDER));
    ASSERT_EQ(result.status, 0) << result.err;
    std::vector<std::string_view> verdicts = split(trimmed(result.out), '\n');
    verdicts.pop_back();  // the count
    EXPECT_GE(verdicts.size(), least);
    for (const std::string_view verdict : verdicts) EXPECT_TRUE(verdict.starts_with("opens ")) << verdict;
  }
}

using Omissions = Program;

TEST_F(Omissions, AreNamedByConvertAndQuantize) {
  using ::testing::HasSubstr;
  shell(str(R"(cp -r '{}' "$OLLAMA_MODELS")", fixture("ollama")));
  // DeepSeek's MTP layer is the one after those that config.json counts.
  const Scratch folder;
  const std::string with_mtp_layer = changed_model(folder, "deepseek3", R"({"num_hidden_layers": 1})");
  for (const char* command : {"convert {} out.gguf", "quantize {} out.gguf Q8_0"}) {
    const auto said_of = [&](const std::string& model) {
      const Result result = shell("infer " + str(fmt::runtime(command), model));
      EXPECT_EQ(result.status, 0) << result.err;
      return result.err;
    };
    EXPECT_THAT(said_of("$M/gemma3"), HasSubstr("leaves out the vision tower"));
    EXPECT_THAT(said_of(with_mtp_layer), HasSubstr("leaves out the MTP layers"));
    EXPECT_THAT(said_of("ollama:tiny:v1"), HasSubstr("its system prompt, messages, parameters"));
    EXPECT_THAT(said_of("$M/llama"), ::testing::Not(HasSubstr("leaves out")));
  }
  EXPECT_TRUE(json("infer inspect $M/gemma3")["left_out"].contains("the vision tower"));
}

using ZerosInAFile = Program;

TEST_F(ZerosInAFile, StopEveryCommandThatNeedsItsWeights) {
  shell("head -c 60000 $M/qwen3.gguf >cut.gguf; truncate -r $M/qwen3.gguf cut.gguf");
  for (const char* command : {"-m cut.gguf -p hi", "convert cut.gguf out.gguf", "inspect cut.gguf"})
    expect_error(str("infer {}", command), 1, "cut.gguf is unfinished");
}

}  // namespace
}  // namespace infer::test
