#include "chat/builtin_templates.h"

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/format.h"
#include "chat/chat_template.h"
#include "tests/support/testing.h"

namespace infer {
namespace {

std::string builtin_text(std::string_view name, const Json& variables) {
  return ChatTemplate(find_builtin_template(name)->source()).render(variables).text;
}

/// The publishers' templates, and what transformers renders from them.
class Published : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!test::test_data("chat-templates")) GTEST_SKIP() << "the folder of test data is absent";
    conversations_ = read_json(*test::test_data("conversations.json"));
  }

  static std::string path_of(std::string_view file) { return *test::test_data(str("chat-templates/{}", file)); }
  static Json renderings_of(std::string_view publisher) { return read_json(path_of(str("{}.json", publisher))); }

  void expect_same(std::string_view name, std::string_view publisher) const {
    const Json renderings = renderings_of(publisher);
    int count = 0;
    for (const auto& each : renderings.items()) {
      if (!each.value().contains("text")) continue;  // the publisher refuses two questions in a row
      EXPECT_EQ(builtin_text(name, conversations_.at(each.key())), each.value().at("text").get<std::string>())
          << name << ": " << each.key();
      ++count;
    }
    EXPECT_GE(count, 9) << name;
  }

  const test::ScopedVariable clock_{"SOURCE_DATE_EPOCH", "1767225600"};
  Json conversations_;
};

TEST_F(Published, RenderingsAreMatchedByteForByte) {
  expect_same("deepseek-r1", "deepseek-ai-DeepSeek-R1-Distill-Llama-8B");
  expect_same("gemma4", "google-gemma-4-31B-it");
  expect_same("gpt-oss", "openai-gpt-oss-120b");
  expect_same("granite", "ibm-granite-granite-3.3-2B-Instruct");
  expect_same("kimi-k2", "Kimi-K2-Instruct");
  expect_same("kimi-k2-thinking", "Kimi-K2-Thinking");
  expect_same("lfm2", "LFM2-8B-A1B");
  expect_same("llama3.1", "meta-llama-Llama-3.1-8B-Instruct");
  expect_same("llama3.2", "meta-llama-Llama-3.2-3B-Instruct");
  expect_same("ministral-reasoning", "mistralai-Ministral-3-14B-Reasoning-2512");
  expect_same("mistral-v3-tekken", "mistralai-Mistral-Nemo-Instruct-2407");
  expect_same("phi3", "microsoft-Phi-3.5-mini-instruct");
  expect_same("qwen3", "Qwen-Qwen3-0.6B");
  expect_same("qwen3-coder", "Qwen3-Coder");
  expect_same("qwen3.5", "Qwen3.5-4B");
}

// The copy in the test data takes an unset switch for "off", so it needs a caller that always sets it.
TEST_F(Published, QwqIsMatchedOnceItsSwitchIsSet) {
  EXPECT_TRUE(builtin_text("qwq", conversations_.at("one-turn")).ends_with("assistant\n<think>\n"));
  for (Json& variables : conversations_) variables.emplace("enable_thinking", false);
  expect_same("qwq", "Qwen-QwQ-32B");
}

TEST_F(Published, MistralsAreMatchedOnceTheModelsOwnSystemMessageIsGiven) {
  for (const auto& [name, publisher] : {std::pair{"mistral-v11", "Mistral-Small-3.2-24B-Instruct-2506"},
                                        {"mistral-v13", "mistralai-Ministral-3-14B-Reasoning-2512"}}) {
    const std::string plain = renderings_of(publisher).at("one-turn").at("text");
    const size_t start = std::string_view("<s>[SYSTEM_PROMPT]").size();
    const Json system = {{"role", "system"}, {"content", plain.substr(start, plain.find("[/SYSTEM_PROMPT]") - start)}};
    conversations_ = read_json(*test::test_data("conversations.json"));
    for (Json& variables : conversations_) {
      Json& messages = variables.at("messages");
      if (messages[0].at("role") != "system") messages.insert(messages.begin(), system);
    }
    expect_same(name, publisher);
  }
}

TEST_F(Published, AFormatWithoutToolsRefusesTheirResults) {
  EXPECT_REFUSED(builtin_text("gemma", conversations_.at("tool-result")), "no way to write tool calls");
}

TEST_F(Published, NestedSchemasAndParallelCallsAreMatchedToo) {
  Json variables = conversations_.at("tool-result");
  variables["tools"].push_back(Json::parse(R"({"type": "function", "function": {"name": "plan", "description": "A trip",
      "parameters": {"type": "object", "required": ["stops"], "properties": {
          "stops": {"type": "array", "items": {"type": "string"}}, "fast": {"type": "boolean", "default": false},
          "boat": {"type": "object", "properties": {"metres": {"type": "number"}}, "required": ["metres"]}}}}})"));
  variables["enable_thinking"] = true;
  variables["messages"][2]["reasoning_content"] = "Both are needed.";
  variables["messages"][2]["tool_calls"].push_back(Json::parse(R"({"id": "f5g6h7i8j", "type": "function",
      "function": {"name": "plan", "arguments": {"stops": ["a", "b"], "fast": true, "boat": {"metres": 2.5}}}})"));
  variables["messages"].push_back({{"role", "tool"}, {"tool_call_id", "f5g6h7i8j"}, {"content", "done"}});
  for (const auto& [name, publisher] : {std::pair{"qwen3", "Qwen-Qwen3-0.6B"},
                                        {"qwq", "Qwen-QwQ-32B"},
                                        {"qwen3-coder", "Qwen3-Coder"},
                                        {"qwen3.5", "Qwen3.5-4B"},
                                        {"gemma4", "google-gemma-4-31B-it"},
                                        {"mistral-v11", "Mistral-Small-3.2-24B-Instruct-2506"},
                                        {"mistral-v13", "mistralai-Ministral-3-14B-Reasoning-2512"}}) {
    const ChatTemplate theirs(read_file(path_of(str("{}.jinja", publisher))));
    EXPECT_EQ(builtin_text(name, variables), theirs.render(variables).text) << name;
  }
}

// Each expected text is what the publisher's template gives in Jinja. Those templates are not in the test data.
TEST(BuiltinTemplates, WriteAShortChatAsTheirPublishersDo) {
  const Json variables = Json::parse(R"({"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": true,
      "messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "Q"},
                   {"role": "assistant", "content": "A"}, {"role": "user", "content": "R"}]})");
  const std::string chatml =
      "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n"
      "<|im_start|>user\nR<|im_end|>\n<|im_start|>assistant\n";
  const std::string granite =
      "<|start_of_role|>system<|end_of_role|>S<|end_of_text|>\n<|start_of_role|>user<|end_of_role|>Q<|end_of_text|>\n"
      "<|start_of_role|>assistant<|end_of_role|>A<|end_of_text|>\n"
      "<|start_of_role|>user<|end_of_role|>R<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>";
  const std::pair<const char*, std::string> cases[] = {
      {"chatml", chatml},
      {"smollm2", chatml},
      {"qwen2.5", chatml},
      {"qwen3-instruct", chatml},
      {"qwen3.5-small", chatml + "<think>\n\n</think>\n\n"},
      {"lfm2.5", "<s>" + chatml},
      {"granite-4.0", granite},
      {"granite-4.1", granite},
      {"gemma",
       "<s><start_of_turn>user\nS\n\nQ<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
       "<start_of_turn>user\nR<end_of_turn>\n<start_of_turn>model\n"},
      {"gemma4-small",
       "<s><|turn>system\nS<turn|>\n<|turn>user\nQ<turn|>\n<|turn>model\nA<turn|>\n"
       "<|turn>user\nR<turn|>\n<|turn>model\n"},
      {"glm-4.7", "[gMASK]<sop><|system|>S<|user|>Q<|assistant|></think>A<|user|>R<|assistant|><think>"},
      {"llama2", "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nQ [/INST] A </s><s>[INST] R [/INST]"},
      {"llama3",
       "<s><|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
       "<|start_header_id|>user<|end_header_id|>\n\nQ<|eot_id|>"
       "<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|>"
       "<|start_header_id|>user<|end_header_id|>\n\nR<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"},
      {"mistral-v1", "<s> [INST] S\n\nQ [/INST] A</s> [INST] R [/INST]"},
      {"mistral-v3", "<s>[INST] Q[/INST] A</s>[INST] S\n\nR[/INST]"},
      {"mistral-v7", "<s>[SYSTEM_PROMPT] S[/SYSTEM_PROMPT][INST] Q[/INST] A</s>[INST] R[/INST]"},
      {"phi4",
       "<|im_start|>system<|im_sep|>S<|im_end|><|im_start|>user<|im_sep|>Q<|im_end|>"
       "<|im_start|>assistant<|im_sep|>A<|im_end|><|im_start|>user<|im_sep|>R<|im_end|>"
       "<|im_start|>assistant<|im_sep|>"},
      {"phi4-mini", "<|system|>S<|end|><|user|>Q<|end|><|assistant|>A<|end|><|user|>R<|end|><|assistant|>"},
      {"deepseek", "<s>S### Instruction:\nQ\n### Response:\nA\n<|EOT|>\n### Instruction:\nR\n### Response:\n"},
      {"zephyr", "<|system|>\nS</s>\n<|user|>\nQ</s>\n<|assistant|>\nA</s>\n<|user|>\nR</s>\n<|assistant|>\n"},
      {"openchat",
       "<s>GPT4 Correct System: S<|end_of_turn|>GPT4 Correct User: Q<|end_of_turn|>"
       "GPT4 Correct Assistant: A<|end_of_turn|>GPT4 Correct User: R<|end_of_turn|>GPT4 Correct Assistant:"},
  };
  for (const auto& [name, expected] : cases) EXPECT_EQ(builtin_text(name, variables), expected) << name;
}

TEST(BuiltinTemplates, KeepEveryMessageAndMarkItAsLiteral) {
  Json variables = {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"add_generation_prompt", true}};
  for (const char* role : {"system", "user", "user", "assistant", "system", "user"}) {
    variables["messages"].push_back({{"role", role}, {"content", str("<|text {}|>", variables["messages"].size())}});
  }
  for (const std::string_view name : builtin_template_names()) {
    const MarkedText prompt = ChatTemplate(find_builtin_template(name)->source()).render(variables);
    for (const Json& message : variables["messages"]) {
      const std::string content = message["content"];
      const size_t start = prompt.text.find(content);
      ASSERT_NE(start, std::string::npos) << name << ": " << content;
      const auto covers = [&](TextRange range) { return range.begin <= start && start + content.size() <= range.end; };
      EXPECT_TRUE(std::ranges::any_of(prompt.literal, covers)) << name << ": " << content;
    }
  }
}

TEST(BuiltinTemplates, ShowTheirSwitchForThinking) {
  const auto source = [](std::string_view name) { return find_builtin_template(name)->source(); };
  for (const char* name : {"qwen3", "qwen3.5", "smollm3", "gemma4-small", "glm-4.7", "qwq"})
    EXPECT_TRUE(ChatTemplate(source(name)).reads("enable_thinking")) << name;
  for (const char* name : {"qwen3-instruct", "qwen3-thinking", "qwen3-coder", "llama3.1", "gemma"})
    EXPECT_FALSE(ChatTemplate(source(name)).reads("enable_thinking")) << name;
}

}  // namespace
}  // namespace infer
