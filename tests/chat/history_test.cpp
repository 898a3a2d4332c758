// A conversation reaches the model whole, whatever its template drops or refuses.
#include <gmock/gmock.h>

#include "tests/chat/published.h"
#include "tests/chat/speaking.h"

namespace infer::test {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

ChatMessage said(Role role, const std::string& text) { return {role, {Text{text}}}; }
ChatMessage result(const std::string& id, const std::string& text) { return {Role::tool, {ToolResult{id, text}}}; }

void expect_each_once(const std::string& prompt, std::initializer_list<const char*> words) {
  for (const char* word : words) {
    EXPECT_THAT(prompt, HasSubstr(word));
    EXPECT_FALSE(contains(after(prompt, word), word)) << word << " is twice in " << prompt;
  }
}

TEST(History, EveryTemplateKeepsSystemMessagesAndRepeatedRoles) {
  const ChatRequest request = {.messages = {said(Role::system, "Sys1"), said(Role::system, "Sys2"),
                                            said(Role::assistant, "Greets"), said(Role::user, "Usr1"),
                                            said(Role::user, "Usr2"), said(Role::assistant, "Ans1"),
                                            said(Role::assistant, "Ans2"), said(Role::system, "Sys3"),
                                            said(Role::user, "Usr3"), said(Role::system, "Sys4")}};
  for (const auto& [name, source] : all_templates()) {
    SCOPED_TRACE(name);
    const std::string prompt = Speaking(source, Markers::control).prompt(request);
    expect_each_once(prompt, {"Sys1", "Sys2", "Sys3", "Sys4", "Greets", "Usr1", "Usr2", "Usr3", "Ans1", "Ans2"});
    EXPECT_TRUE(std::ranges::is_sorted(std::array{prompt.find("Usr1"), prompt.find("Usr2"), prompt.find("Ans1"),
                                                  prompt.find("Ans2"), prompt.find("Usr3")}));
  }
}

TEST(History, ATemplateThatInsistsOnThinkingGetsAnEmptyOne) {
  const std::string source =
      "{% for m in messages %}{% if m.role == 'assistant' and m.reasoning_content is undefined %}"
      "{{ raise_exception('no thinking') }}{% endif %}[{{ m.reasoning_content }}]{{ m.content }}{% endfor %}";
  const ChatRequest request = {.messages = {said(Role::user, "a"), said(Role::assistant, "b"), said(Role::user, "c")}};
  EXPECT_EQ(Speaking(source, Markers::text).prompt(request), "[]a[]b[]c");
}

TEST(History, EveryTemplateKeepsTheSpellingOfACallsNumbersAndTheOrderOfItsKeys) {
  const std::string arguments = R"({"note": "a \"2.50\"", "days": [1.50, 1e3, -0, 123456789012345678901234567890, 7]})";
  const ChatMessage calling = {Role::assistant, {ToolCall{"call00001", "get_tide_table", arguments}}};
  const ChatRequest request = {.messages = {said(Role::user, "Usr1"), calling, result("call00001", "Res1")}};
  for (const auto& [name, source] : all_templates()) {
    SCOPED_TRACE(name);
    const std::string prompt = Speaking(source, Markers::control).prompt(request);
    EXPECT_THAT(prompt, ::testing::ContainsRegex("1\\.50,\\s*1e3,\\s*-0,\\s*123456789012345678901234567890,\\s*7"));
    EXPECT_THAT(prompt, HasSubstr("2.50"));
    // Gemma 4's template sorts the keys, and its model has learned to write them so.
    EXPECT_EQ(prompt.find("2.50") < prompt.find("1.50"), !contains(source, "<|tool_call>"));
  }
}

TEST(History, ATemplateWithStrictTurnsAndNoToolsGetsEachResultOnce) {
  const std::string source =
      "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
      "{{ raise_exception('roles must alternate') }}{% endif %}[{{ m.content }}]{% endfor %}";
  const ChatMessage calling = {Role::assistant, {ToolCall{"a", "get_tide", "{}"}}};
  const ChatRequest request = {.messages = {said(Role::user, "Usr1"), calling, result("a", "Res1"),
                                            said(Role::user, "Usr2"), calling, said(Role::user, "Usr3")}};
  expect_each_once(Speaking(source, Markers::text).prompt(request), {"Usr1", "Res1", "Usr2", "No result.", "Usr3"});
}

TEST(History, EveryTemplateKeepsCallsAndResults) {
  const ChatMessage calling = {
      Role::assistant,
      {Thinking{"Hm."}, Text{"Looking."}, ToolCall{"call_0123456789abcdef", "get_tide", R"({"harbour": "Brest"})"},
       ToolCall{"toolu_2", "get_tide_table", R"({"note": "Spring"})"}}};
  ChatRequest request = {.messages = {said(Role::user, "Usr1"), calling, result("toolu_2", "Res2"),
                                      result("call_0123456789abcdef", "Res1"), said(Role::user, "Usr2")}};
  for (const auto& [name, source] : all_templates()) {
    SCOPED_TRACE(name);
    const Speaking model(source, Markers::control);
    request.tools.clear();
    // The last has none of the keys that may be left out.
    if (model.renderer.syntax().dialect.calls)
      request.tools = {kTools[0],
                       kTools[1],
                       {.name = "ping", .definition = R"({"type": "function", "function": {"name": "ping"}})"}};
    const std::string prompt = model.prompt(request);
    expect_each_once(prompt, {"Usr1", "Brest", "Spring", "Res1", "Res2", "Usr2"});
    if (!request.tools.empty()) {
      EXPECT_THAT(prompt, HasSubstr("ping"));
    }
  }
}

TEST(History, EveryTemplateKeepsATextBesideACallThatTheUserCutOff) {
  const ChatRequest request = {
      .messages = {said(Role::user, "Usr1"),
                   said(Role::assistant, "Ans1"),
                   {Role::assistant, {Text{"Ans2</s>"}, ToolCall{"1", "get_tide", R"({"harbour": "Brest"})"}}},
                   said(Role::user, "Usr2")}};
  for (const auto& [name, source] : all_templates()) {
    SCOPED_TRACE(name);
    const Speaking model(source, Markers::control);
    expect_each_once(model.prompt(request), {"Usr1", "Ans1", "Ans2</s>", "Brest", "Usr2"});
    const std::vector<Token> tokens = model.renderer.prompt(request, request.messages).tokens;
    const std::string_view as_bytes = "Ans2</s>";
    EXPECT_NE(std::search(tokens.begin(), tokens.end(), as_bytes.begin(), as_bytes.end()), tokens.end());
  }
}

TEST(History, CallsThatATemplateDropsAreWrittenAsTheModelWritesThem) {
  const std::string source =
      "{{ tools | tojson }}<tool_call>{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}";
  const Speaking model(source, Markers::control, "</tool_call>");
  const ChatRequest request = {
      .messages = {{Role::assistant, {ToolCall{"1", "get_tide", R"({"harbour":"</tool_call>"})"}}},
                   result("1", "4.2 m")},
      .tools = kTools};
  EXPECT_THAT(model.prompt(request), EndsWith("<|assistant|><tool_call>\n{\"name\": \"get_tide\", \"arguments\": "
                                              "{\"harbour\": \"</tool_call>\"}}\n</tool_call></s><|tool|>4.2 m</s>"));
  // Only our own marker is the token.
  EXPECT_EQ(std::ranges::count(model.renderer.prompt(request, request.messages).tokens,
                               *model.tokenizer.single_token("</tool_call>")),
            1);
}

TEST(History, CallsThatAreWrittenInKeepTheirThinking) {
  const Speaking model(builtin("smollm3"), Markers::user_defined, "<think></think>");
  const auto prompt = [&](const char* thought, bool thinks) {
    return model.prompt({.messages = {said(Role::user, "When?"),
                                      {Role::assistant, {Thinking{thought}, ToolCall{"1", "get_tide", "{}"}}},
                                      result("1", "At six.")},
                         .tools = kTools,
                         .thinks = thinks});
  };
  EXPECT_THAT(prompt("Hm.", true), HasSubstr("assistant\n<think>\nHm.\n</think>\n\n<tool_call>"));
  for (const bool thinks : {true, false})
    EXPECT_THAT(prompt("", thinks), HasSubstr("assistant\n<think>\n\n</think>\n<tool_call>"));
}

TEST(History, EveryTemplateContinuesALastMessageFromTheAssistant) {
  ChatRequest request = {
      .messages = {said(Role::user, "List three fruits."), said(Role::assistant, "1. Mango</s>\n2. ")}};
  for (const auto& [name, source] : all_templates()) {
    const Speaking model(source, Markers::control);
    EXPECT_THAT(model.prompt(request), EndsWith("1. Mango</s>\n2. ")) << name;
    const std::vector<Token> tokens = model.renderer.prompt(request, request.messages).tokens;
    EXPECT_EQ(std::count(tokens.end() - 8, tokens.end(), *model.tokenizer.single_token("</s>")), 0) << name;
  }
  request.continues = false;
  EXPECT_THAT(Speaking(builtin("chatml"), Markers::control).prompt(request),
              EndsWith("2. <|im_end|>\n<|im_start|>assistant\n"));
}

TEST(History, ThinkingThatIsLeftOpenIsContinued) {
  for (const char* name : {"qwen3", "qwen3.5", "smollm3", "deepseek-r1"}) {
    const Speaking model(builtin(name), Markers::user_defined, "<think></think>");
    for (const MessagePart& part : {MessagePart(Thinking{"First,"}), MessagePart(Text{"<think>\nFirst,"})}) {
      const ChatRequest request = {.messages = {said(Role::user, "Why?"), {Role::assistant, {part}}}};
      expect_each_once(std::string(after(model.prompt(request), "Why?")), {"<think>"});
      EXPECT_THAT(model.prompt(request), EndsWith("<think>\nFirst,")) << name;
      EXPECT_EQ(model.renderer.prompt(request, request.messages).opening.place, chat::Opening::Place::thinking);
    }
  }
}

TEST(History, AContinuedMessageKeepsItsThinking) {
  const ChatRequest request = {
      .messages = {said(Role::user, "Why?"), {Role::assistant, {Thinking{"Hm."}, Text{"As"}}}}};
  for (const char* name : {"qwen3", "qwen3.5", "smollm3", "deepseek-r1"}) {
    EXPECT_THAT(Speaking(builtin(name), Markers::user_defined, "<think></think>").prompt(request),
                EndsWith("<think>\nHm.\n</think>\n\nAs"))
        << name;
  }
  EXPECT_THAT(
      Speaking(builtin("gpt-oss"), Markers::control).prompt(request),
      EndsWith("assistant<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>As"));
}

TEST(History, AContinuedResultIsWrittenOnce) {
  const ChatRequest request = {.messages = {said(Role::user, "When?"), result("1", "At six")}, .continues = true};
  EXPECT_THAT(Speaking(builtin("qwen3"), Markers::control).prompt(request), EndsWith("<tool_response>\nAt six"));
}

TEST(History, ThinkingThatATemplateAlwaysOpensCanBeClosed) {
  const Speaking model(builtin("deepseek-r1"), Markers::user_defined);
  const std::vector<ChatMessage> messages = {said(Role::user, "Why?")};
  EXPECT_THAT(model.prompt({.messages = messages}), EndsWith("<think>\n"));
  EXPECT_THAT(model.prompt({.messages = messages, .thinks = false}), EndsWith("<think>\n</think>\n\n"));
  EXPECT_THAT(model.prompt({.messages = messages, .reasoning_budget = 0}), EndsWith("<think>\n</think>\n\n"));
}

TEST(History, ATemplateForLlamaCppMayChangeItsValues) {
  const ChatTemplate chat(
      "{% macro name() %}{{ m.role }}{% endmacro %}{% set ns = namespace(seen=[]) %}{% set all = [1, 2] %}"
      "{% for m in messages %}{% set m.role = 'x' ~ m.role %}{% set _ = ns.seen.append(name()) %}{{ all.pop(0) }}{% "
      "endfor %}{{ ns.seen }}{{ all }}");
  const Json variables = {{"messages", {{{"role", "a"}}, {{"role", "b"}}}}};
  EXPECT_REFUSED(chat.render(variables), "not a namespace");
  EXPECT_EQ(chat.render_leniently(variables, 0).text, "12['xa', 'xb'][]");
}

}  // namespace
}  // namespace infer::test
