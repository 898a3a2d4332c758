// What models write that their templates do not show, and what must not be taken for a marker.
#include <gmock/gmock.h>

#include "tests/chat/published.h"
#include "tests/chat/speaking.h"

namespace infer::test {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using Place = chat::Opening::Place;

void expect_read(const std::string& source, const std::string& written, const std::string& expected) {
  for (const Markers markers : {Markers::control, Markers::user_defined, Markers::text}) {
    const Speaking model(source, markers, written);
    EXPECT_EQ(model.read(written), expected) << written;
    EXPECT_EQ(model.refused(written, model.grammar()), "");
  }
}

// The texts have the forms that the publishers' model cards give.
TEST(Dialects, ReadWhatTheTemplatesLeaveOut) {
  const std::string brest = R"(|get_tide{"harbour": "Brest"})";
  expect_read(builtin("smollm3"),
              "<think>\nHm.\n</think>\n<tool_call>\n{\"name\": \"get_tide\", \"arguments\": {\"harbour\": "
              "\"Brest\"}}\n</tool_call>\n",
              "Hm.|" + brest);
  expect_read(
      builtin("granite"),
      R"(<|tool_call|>[{"name": "get_tide", "arguments": {"harbour": "Brest"}}, {"name": "get_tide_table", "arguments": {}}])",
      "|" + brest + "|get_tide_table{}");
  expect_read(builtin("granite"), "<think>Hm.</think><response>At six.</response>", "Hm.|At six.");
  expect_read(
      builtin("lfm2"),
      R"(<|tool_call_start|>[get_tide(harbour="Brest"), get_tide_table(days=['a\'b', None], exact=True), get_tide_table()]<|tool_call_end|>)",
      "|" + brest + R"(|get_tide_table{"days": ["a'b", null], "exact": true}|get_tide_table{})");
  expect_read(builtin("llama3.1"),
              R"(<|python_tag|>{"type": "function", "name": "get_tide", "parameters": {"harbour": "Brest"}})",
              "|" + brest);
  expect_read(builtin("mistral-v13") + "{# [THINK] #}",
              R"([THINK]Hm.[/THINK]Yes.[TOOL_CALLS]get_tide[ARGS]{"harbour": "Brest"})", "Hm.|Yes." + brest);
  expect_read(builtin("gemma4"), "<|channel>thought\nHm.<channel|>Yes.", "Hm.|Yes.");
  expect_read(builtin("gpt-oss"), "\n<|channel|>final<|message|>Yes.", "|Yes.");
  const std::string analysis = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  const std::string call =
      R"(<|channel|>commentary to=functions.get_tide <|constrain|>json<|message|>{"harbour": "Brest"})";
  expect_read(builtin("gpt-oss"), analysis + call, "Hm.|" + brest);
  expect_read(builtin("gpt-oss"), analysis + "<|channel|>commentary<|message|>Looking.<|end|><|start|>assistant" + call,
              "Hm.|Looking." + brest);
  EXPECT_EQ(Speaking(builtin("gpt-oss"), Markers::control)
                .read("<|channel|>analysis to=functions.get_tide code<|message|>{}"),
            "||get_tide{}");
  expect_read(
      builtin("qwen3-coder") + "{# <![CDATA[ #}",
      "<tool_call>\n<function=get_tide>\n<parameter=harbour>\n<![CDATA[a<b]]>\n</parameter>\n</function>\n</tool_call>",
      R"(||get_tide{"harbour": "a<b"})");
  const std::string invoke = "<atem:invoke name=\"get_tide_table\">\n</atem:invoke>\n";
  expect_read(
      kMuseForm,
      " to=user<|message|>Looking.<|eom|><|start|>assistant to=get_tide_table<|message|><atem:function_calls>\n" +
          invoke + invoke + "</atem:function_calls>",
      "|Looking.|get_tide_table{}|get_tide_table{}");

  if (!test_data("chat-templates")) GTEST_SKIP() << "the chat templates are absent";
  expect_read(all_templates().at("unsloth-Apriel-1.5"),
              "Here are my reasoning steps:\nHm.\n[BEGIN FINAL RESPONSE]\n<tool_calls>[{\"name\": \"get_tide\", "
              "\"arguments\": {\"harbour\": \"Brest\"}}]</tool_calls>",
              "Hm.|" + brest);
  expect_read(all_templates().at("unsloth-Apriel-1.5"),
              "Here are my reasoning steps:\nHm.\n[BEGIN FINAL RESPONSE]\nAt six.\n[END FINAL RESPONSE]\n",
              "Hm.|At six.");
  expect_read(all_templates().at("Apertus-8B-Instruct"),
              R"(<|inner_prefix|>Hm.<|tools_prefix|>[{"get_tide": {"harbour": "Brest"}}]<|tools_suffix|>)",
              "Hm.|" + brest);
  expect_read(all_templates().at("MiroThinker"),
              "<use_mcp_tool>\n<server_name>generic-extras</server_name>\n<tool_name>get_tide</"
              "tool_name>\n<arguments>\n{\"harbour\": \"Brest\"}\n</arguments>\n</use_mcp_tool>",
              "|" + brest);
}

// As Nemotron Nano 2's does for a last message.
TEST(Dialects, ATemplateMayEndTheTurnBetweenATextAndItsCalls) {
  const std::string source =
      "{{ tools | tojson }}{% for m in messages %}{% if m.content %}<|{{ m.role }}|>{{ m.content }}</s>{% endif %}"
      "{% if m.tool_calls %}<|assistant|><TOOLCALL>{{ m.tool_calls | map(attribute='function') | list | tojson }}"
      "</TOOLCALL></s>{% endif %}{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}";
  expect_read(source, R"(Looking.<TOOLCALL>[{"name": "get_tide_table", "arguments": {}}]</TOOLCALL>)",
              "|Looking.|get_tide_table{}");
  const Speaking model(source, Markers::control);
  EXPECT_THAT(model.renderer.syntax().dialect.calls.value_or(chat::Dialect::Calls()).first,
              ::testing::ElementsAre(::testing::StartsWith("<TOOLCALL>")));
}

TEST(Dialects, AMarkerThatIsATokenIsOnlyThatToken) {
  const Speaking model(builtin("qwen3"), Markers::user_defined);
  const std::string call = "\n{\"name\": \"get_tide\", \"arguments\": {\"harbour\": \"x\"}}\n";
  for (const auto& [written, expected] : std::vector<std::pair<std::string, std::string>>{
           {"«<think>»a«</think>»b", "|<think>a</think>b"},
           {"<think>a «</think>» b</think>c", "a </think> b|c"},
           {"«<tool_call>»" + call + "«</tool_call>»", "|<tool_call>" + call + "</tool_call>"},
           // Even the token is text where it cannot be a marker.
           {"Close it with </think> or <think>.", "|Close it with </think> or <think>."},
           {"<think>Use <tool_call> now</think>b", "Use <tool_call> now|b"},
           {"<tool_call>\n{\"name\": \"get_tide\", \"arguments\": {\"harbour\": "
            "\"</tool_call><think>\"}}\n</tool_call>",
            R"(||get_tide{"harbour": "</tool_call><think>"})"}}) {
    EXPECT_EQ(model.read(written), expected);
    EXPECT_EQ(model.refused(written, model.grammar()), "");
  }
  const std::string quoting =
      "<tool_call>get_tide<arg_key>harbour</arg_key><arg_value>a«</arg_value>»b</arg_value></tool_call>";
  const Speaking glm(builtin("glm-4.7"), Markers::user_defined);
  EXPECT_EQ(glm.read(quoting), R"(||get_tide{"harbour": "a</arg_value>b"})");
  EXPECT_EQ(glm.refused(quoting, glm.grammar()), "");
}

TEST(Dialects, ARawStringMayHoldItsClosingTag) {
  const std::string head = "<tool_call>\n<function=get_tide>\n<parameter=harbour>\n";
  expect_read(builtin("qwen3-coder"),
              head + "<parameter>1</parameter>\n<b></parameter>\n</parameter>\n</function>\n</tool_call>",
              R"(||get_tide{"harbour": "<parameter>1</parameter>\n<b></parameter>"})");
  const Speaking model(builtin("qwen3-coder"), Markers::user_defined);
  EXPECT_THAT(model.refused(head + "a</parameter>\n<parameter=x>", model.grammar()), EndsWith("=x"));
}

TEST(Dialects, TextsOnBothSidesOfACallStayApart) {
  EXPECT_EQ(Speaking(builtin("qwen3"), Markers::user_defined)
                .read("One.\n<tool_call>\n{\"name\": \"get_tide\", \"arguments\": {}}\n</tool_call>\nTwo."),
            "|One.\nTwo.|get_tide{}");
}

TEST(Dialects, WhatIsNoCallStaysText) {
  const Speaking qwen(builtin("qwen3"), Markers::text);
  for (const std::string plain :
       {"a <tool b \n", "a <tool_call>{\"name\": ", "<tool_call>[1]</tool_call> b", " <thin> <think>a</think>",
        "<tool_call>{\"name\": \"other\", \"arguments\": {}}</tool_call>", " ", "\n\nYes"})
    EXPECT_EQ(qwen.read(plain), "|" + plain);
  const Speaking llama(builtin("llama3.1"), Markers::control);
  for (const std::string plain : {R"({"name": "Tom"})", R"(Use {"name": "get_tide", "parameters": {}})", "{"})
    EXPECT_EQ(llama.read(plain), "|" + plain);
  EXPECT_EQ(qwen.read("hm</think>yes", {Place::thinking}), "hm|yes");
  EXPECT_EQ(qwen.read("<think>cut </thi"), "cut </thi|");
}

TEST(Dialects, ACutLeavesNoHalfMarker) {
  const Speaking model(builtin("gpt-oss"), Markers::control);
  const auto cut = [&](const char* text) {
    return Speaking::shown(model.parsed(text, model.grammar().functions, {}, {}, true));
  };
  EXPECT_EQ(cut("<|channel|>analysis<|message|>Hm.<|end|><|start|>assis"), "Hm.|");
  EXPECT_EQ(cut("<|channel|>commentary to=functions.get"), "|");
  EXPECT_EQ(cut("<|channel|>commentary to=functions.get_tide<|message|>{\"har"), "||get_tide{\"har");
}

TEST(Dialects, ArgumentsComeAsTheyAreWritten) {
  for (const auto& [name, written, sofar] : std::vector<std::array<std::string, 3>>{
           {"qwen3", "<tool_call>\n{\"name\": \"get_tide\", \"arguments\": {\"harbour\": \"Bre", R"({"harbour": "Bre)"},
           {"qwen3-coder", "<tool_call>\n<function=get_tide>\n<parameter=harbour>\nBre", R"({"harbour": "Bre)"},
           {"qwen3-coder", "<tool_call>\n<function=get_tide_table>\n<parameter=days>\n[1, 'Mo", R"({"days": [1, "Mo)"},
           {"qwen3-coder", "<tool_call>\n<function=get_tide_table>\n<parameter=note>\nNonet", R"({"note": "Nonet)"},
           {"gemma4", "<|tool_call>call:get_tide{harbour:<|\"|>Bre", R"({"harbour": "Bre)"},
           {"lfm2", "<|tool_call_start|>[get_tide(harbour='Bre", R"({"harbour": "Bre)"}}) {
    const Speaking model(builtin(name), Markers::text);
    const chat::AnswerGrammar rules = model.grammar();
    ChatAnswer answer;
    for (const auto& event : chat::Parser(model.renderer.syntax(), rules.functions, {}, {}).push(written))
      answer.add({0, 0, event});
    EXPECT_EQ(answer.message.calls().at(0).arguments, sofar) << name;
  }
}

TEST(CallGrammar, HoldsACallFromItsOpeningInTheModelsSyntax) {
  // The grammar must refuse the last byte of each.
  for (const auto& [name, written] : std::vector<std::pair<std::string, std::string>>{
           {"qwen3", "Well.\n<tool_call>\n{\"name\": \"s"},
           {"qwen3", "<tool_call>\n{\"a"},
           {"qwen3", "<tool_call>\n{\"name\": \"get_tide\", \"arguments\": {}"},
           {"qwen3", "<tool_call>\n{\"name\": \"get_tide\", \"arguments\": {\"hours\": 100"},
           {"qwen3", "<tool_call>\n{\"name\": \"get_tide\", \"arguments\": {\"hours\": 1, \"ho"},
           {"qwen3-coder", "<tool_call>\n{"},
           {"qwen3-coder", "<tool_call>\n<function=get_tide>\n<parameter=x"},
           {"qwen3-coder", "<tool_call>\n<function=get_tide>\n<parameter=unit>\nk"},
           {"qwen3-coder", "<tool_call>\n<function=get_tide>\n<parameter=hours>\nt"},
           {"glm-4.7", "<tool_call>get_tide_x"},
           {"gemma4", "<|tool_call>call:get_tide{harbour:\""},
           {"lfm2", "<|tool_call_start|>[get_tide()"},
           {"llama3.1", "{\"name\": \"s"},
           {"mistral-v13", "[TOOL_CALLS]s"},
           {"kimi-k2", "<|tool_calls_section_begin|><|tool_call_begin|>functions.s"},
           {"gpt-oss", "<|channel|>commentary to=b"}}) {
    for (const Markers markers : {Markers::control, Markers::user_defined, Markers::text}) {
      const Speaking model(builtin(name), markers, written);
      EXPECT_EQ(model.refused(written, model.grammar()), written) << name;
    }
  }
}

TEST(CallGrammar, WhatCannotBeEnforcedTakesAnyValueUnlessStrict) {
  const Speaking model(builtin("qwen3"), Markers::user_defined);
  const auto refused = [&](const std::string& arguments, const chat::AnswerGrammar& rules) {
    return model.refused("<tool_call>\n{\"name\": \"f\", \"arguments\": " + arguments + "}\n</tool_call>", rules);
  };
  Tool odd = {"f", "", R"({"properties": {"a": {"$ref": "other.json"}, "b": {"type": "integer"}}})"};
  const chat::AnswerGrammar lenient = model.grammar({odd});
  EXPECT_EQ(refused(R"({"a": [{"x": null}], "b": 1})", lenient), "");
  EXPECT_THAT(refused(R"({"b": "1"})", lenient), EndsWith(R"("b": ")"));
  EXPECT_THAT(lenient.warnings, ::testing::ElementsAre(HasSubstr("other.json")));
  odd.is_strict = true;
  EXPECT_THAT(refused(R"({"a": 1})", model.grammar({odd})), EndsWith(R"({"a)"));

  for (const char* schema : {R"({"properties": {"a": false}, "required": ["a"]})", R"({"$ref": "#"})",
                             R"({"$ref": "#/absent"})", R"({"required": "a"})", R"({"$dynamicRef": "#a"})"}) {
    const chat::AnswerGrammar rules = model.grammar({{"f", "", schema}});
    EXPECT_EQ(refused(R"({"z": 1})", rules), "") << schema;
    EXPECT_THAT(refused("null", rules), EndsWith(": n")) << schema;
  }
  const Tool huge = {"g", "", R"({"properties": {"a": {"pattern": "^(a|b)*a(a|b){30}$"}}})"};
  const chat::AnswerGrammar beside_huge = model.grammar({{"f", "", R"({"required": ["a"]})"}, huge});
  EXPECT_THAT(refused("{}", beside_huge), EndsWith("{}"));
  EXPECT_THAT(beside_huge.warnings, ::testing::ElementsAre(HasSubstr("'g' is not held")));
  EXPECT_REFUSED(model.grammar({{"f", "", R"({"properties": {"a": false}, "required": ["a"]})", true}}),
                 "'f' cannot be called");
}

TEST(AnswerGrammar, ThinkingIsFreeAndCannotEndAFormattedAnswer) {
  const Speaking model(builtin("qwen3"), Markers::text);
  const chat::AnswerGrammar rules = model.grammar({}, {AnswerFormat::Kind::grammar, R"(root ::= "\n yes")"});
  const std::string written = "Any <text> </thin.</think>\n\n\n yes";
  EXPECT_EQ(model.refused(written, rules, {Place::thinking}), "");
  EXPECT_EQ(model.refused("Any", rules, {Place::thinking}), "Any(end)");
  EXPECT_EQ(model.parsed(written, {}, {Place::thinking}, AnswerFormat::Kind::grammar).text(), "\n yes");
  const Speaking plain(builtin("chatml"), Markers::text);
  EXPECT_EQ(plain.refused("<think>", plain.grammar({}, {AnswerFormat::Kind::json_schema, "{}"})), "<");
}

}  // namespace
}  // namespace infer::test
