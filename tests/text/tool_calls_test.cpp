#include "text/tool_calls.h"

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/format.h"
#include "tests/support/testing.h"

namespace infer {
namespace {

/// The answer, and then each call.
std::string read(ToolFormat format, std::string_view text) {
  const auto tools =
      std::make_shared<Json>(Json::parse(R"({"f": {"properties": {"s": {"anyOf": [{"type": "string"}]}}}})"));
  std::vector<std::string> results;
  for (const size_t step : {text.size(), size_t{1}}) {
    ToolCallReader reader(format, tools);
    std::string answer;
    std::string calls;
    for (size_t at = 0; at < text.size() + step; at += step) {
      const ToolCallReader::Parts parts = at < text.size() ? reader.push(text.substr(at, step)) : reader.finish();
      answer += parts.answer;
      for (const ToolCall& call : parts.calls) calls += str("|{}{}", call.name, call.arguments);
    }
    results.push_back(answer + calls);
  }
  EXPECT_EQ(results[0], results[1]);
  return results[0];
}

TEST(ToolCalls, BetweenTags) {
  const auto tagged = [](std::string_view text) { return read(ToolFormat::tagged, text); };
  EXPECT_EQ(
      tagged("Let me see.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"</tool_call>\"}}\n</tool_call>\n"
             "<tool_call>{\"name\": \"g\"}</tool_call>\n"),
      R"(Let me see.|f{"s":"</tool_call>"}|g{})");
  EXPECT_EQ(tagged("<tool_call>\n<function=f>\n<parameter=s>\n12\n</parameter>\n<parameter=n>\n12\n</parameter>\n"
                   "<parameter=b>\nTrue\n</parameter>\n<parameter=t>\na\nb\n</parameter>\n</function>\n</tool_call>"),
            R"(|f{"s":"12","n":12,"b":true,"t":"a\nb"})");
  EXPECT_EQ(tagged(R"(<tool_call>{"name": "f"})"), "|f{}");
  for (const char* plain : {"a <tool b \n", "a <tool_call>{\"name\": ", "<tool_call>[1]</tool_call> b",
                            "<tool_call><function=f>x</tool_call>"})
    EXPECT_EQ(tagged(plain), plain);
}

TEST(ToolCalls, PropertiesThatAreAListDeclareNothing) {
  const auto tools = std::make_shared<Json>(Json::parse(R"({"f": {"properties": []}})"));
  ToolCallReader reader(ToolFormat::tagged, tools);
  const ToolCallReader::Parts parts =
      reader.push("<tool_call><function=f><parameter=99999999999999999999>1</parameter></function></tool_call>");
  ASSERT_EQ(parts.calls.size(), 1U);
  EXPECT_EQ(parts.calls[0].arguments, R"({"99999999999999999999":1})");
}

TEST(ToolCalls, AsAWholeMessage) {
  EXPECT_EQ(read(ToolFormat::bare, R"( {"name": "f", "parameters": {"s": 1}})"), R"(|f{"s":1})");
  for (const char* plain : {R"({"name": "Tom"})", R"(Use {"name": "f"})", "{", " "})
    EXPECT_EQ(read(ToolFormat::bare, plain), plain);
}

TEST(ToolCalls, HaveTheFormatOfTheirTemplate) {
  const std::optional<std::string> folder = test::test_data("chat-templates");
  if (!folder) GTEST_SKIP() << "the chat templates are absent";
  const auto format_of = [&](const char* name) { return tool_format_of(read_file(str("{}/{}.jinja", *folder, name))); };
  for (const char* name : {"Qwen-Qwen3-0.6B", "Qwen3.5-4B", "Qwen3-Coder"})
    EXPECT_EQ(format_of(name), ToolFormat::tagged);
  for (const char* name : {"meta-llama-Llama-3.1-8B-Instruct", "meta-llama-Llama-3.2-3B-Instruct"})
    EXPECT_EQ(format_of(name), ToolFormat::bare);
  EXPECT_EQ(format_of("openai-gpt-oss-120b"), ToolFormat::harmony);
  for (const char* name : {"GLM-4.6", "google-gemma-4-31B-it", "mistralai-Mistral-Nemo-Instruct-2407"})
    EXPECT_FALSE(format_of(name)) << name;
}

}  // namespace
}  // namespace infer
