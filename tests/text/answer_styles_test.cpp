#include <gmock/gmock.h>

#include "jinja/template.h"
#include "tests/support/testing.h"
#include "text/channels.h"
#include "text/markdown.h"
#include "text/thinking.h"

namespace infer {
namespace {

/// With escapes written as <1>, and checked to be the same however the text is divided.
std::string styled(std::string_view text) {
  std::vector<std::string> results;
  for (const size_t step : {text.size(), size_t{1}, size_t{3}}) {
    MarkdownStyler styler;
    std::string& result = results.emplace_back();
    for (size_t at = 0; at < text.size(); at += step) result += styler.push(text.substr(at, step));
    result += styler.finish();
    EXPECT_EQ(result, results[0]);
  }
  std::string result = results[0];
  for (size_t at = 0; (at = result.find("\x1b[")) != std::string::npos;) {
    result[result.find('m', at)] = '>';
    result.replace(at, 2, "<");
  }
  return result;
}

TEST(Markdown, StylesSpansHeadingsListsAndFences) {
  EXPECT_EQ(styled("a **b c** *d* ***e*** `f*g*`."), "a <1>b c<0> <3>d<0> <1><3>e<0> <36>f*g*<0>.");
  EXPECT_EQ(styled("## A `b`\nc"), "<1>A <36>b<0><1><0>\nc");
  EXPECT_EQ(styled("- a\n  * **b**\n"), "• a\n  • <1>b<0>\n");
  EXPECT_EQ(styled("```py\n# *a*\n```\n*b*"), "<2>```py<0>\n<36># *a*<0>\n<2>```<0>\n<3>b<0>");
  EXPECT_EQ(styled("```\nopen"), "<2>```<0>\n<36>open<0>");
}

TEST(Markdown, LeavesMarkersWithNoPartner) {
  for (const char* text :
       {"2 * 3 * 4", "2**3 and 4**5", "f(*args, **kwargs)", "a `b\nc` d", "#tag", "---\n", "-1", "**", "#"}) {
    EXPECT_EQ(styled(text), text);
  }
}

TEST(Markdown, HoldsLittleBack) {
  MarkdownStyler styler;
  EXPECT_EQ(styler.push("Hello *"), "Hello ");
  EXPECT_EQ(styler.push(std::string(200, 'a')), "*" + std::string(200, 'a'));
}

std::string split_up(Opening opening, std::string_view text) {
  std::vector<std::string> results;
  for (const size_t step : {text.size(), size_t{1}}) {
    ThinkingSplitter splitter(opening);
    ThinkingSplitter::Parts all;
    for (size_t at = 0; at < text.size() + step; at += step) {
      const auto [thinking, answer] = at < text.size() ? splitter.push(text.substr(at, step)) : splitter.finish();
      all.thinking += thinking;
      all.answer += answer;
    }
    results.push_back(all.thinking + "|" + all.answer);
  }
  EXPECT_EQ(results[0], results[1]);
  return results[0];
}

TEST(Thinking, IsToldFromTheAnswer) {
  EXPECT_EQ(split_up(Opening::fresh, "\n<think>\na < b</think>\n\nyes"), "a < b|yes");
  EXPECT_EQ(split_up(Opening::thinking, "hm</think>yes"), "hm|yes");
  EXPECT_EQ(split_up(Opening::answer, "yes"), "|yes");
  EXPECT_EQ(split_up(Opening::fresh, "<think>cut </thi"), "cut </thi|");
  EXPECT_EQ(split_up(Opening::fresh, " <thin> <think>a</think>"), "| <thin> <think>a</think>");
}

/// Pieces between angle brackets are control tokens, which decode to nothing.
std::string through_channels(std::initializer_list<std::string_view> pieces, bool is_message = true) {
  ChannelReader reader(is_message);
  std::string text;
  for (const std::string_view piece : pieces)
    text += reader.push(piece, std::string(piece.starts_with('<') ? "" : piece));
  return text;
}

TEST(Channels, BecomeThinkingAndAnswer) {
  EXPECT_EQ(through_channels({"<|channel|>", "anal", "ysis", "<|message|>", "hm", "<|end|>", "<|start|>", "assistant",
                              "<|channel|>", "final", "<|message|>", "yes"}),
            "<think>\nhm\n</think>\n\nyes");
  EXPECT_EQ(through_channels({"<|channel|>", "final", "<|message|>", "yes"}), "yes");
  EXPECT_EQ(through_channels({"<|channel>", "thought", "\nh", "m", "<channel|>", "yes"}),
            "<think>\nhm\n</think>\n\nyes");
  EXPECT_EQ(through_channels({"[THINK]", "hm", "[/THINK]", "yes"}), "<think>\nhm\n</think>\n\nyes");
  EXPECT_EQ(through_channels({"<|start|>", "plain"}), "plain");
  EXPECT_EQ(through_channels({"<|channel|>", "final", "<|message|>", "yes"}, false), "finalyes");
  const std::string endless(300, 'x');
  EXPECT_EQ(through_channels({"<|channel|>", endless, "y"}), endless + "y");
}

TEST(Channels, AFunctionsMessageBecomesACall) {
  const auto read = [](const std::vector<std::string_view>& pieces) {
    ChannelReader reader(true, Opening::header);
    std::string text;
    for (const std::string_view piece : pieces)
      text += reader.push(piece, std::string(piece.starts_with('<') ? "" : piece));
    return text + reader.finish();
  };
  const std::string call = R"(<tool_call>{"name": "analysis", "arguments": {}}</tool_call>)";
  EXPECT_EQ(read({" to=functions.", "analysis", "<|channel|>", "commentary json", "<|message|>", "{}"}), call);
  EXPECT_EQ(read({"<|channel|>", "analysis", "<|message|>", "hm", "<|end|>", "<|start|>", "assistant", "<|channel|>",
                  "commentary to=functions.analysis", "<|constrain|>", "json", "<|message|>", "{}"}),
            "<think>\nhm\n</think>\n\n" + call);
}

TEST(TemplateInputs, AreTheVariablesThatComeFromTheCaller) {
  const jinja::Template source(
      "{% set a = a|trim %}{% set own = 1 %}{% for x in b %}{{ loop.index }}{{ x }}{{ c.d }}{% endfor %}"
      "{{ range(e) }}{{ own }}",
      "test");
  EXPECT_THAT(source.inputs(), ::testing::ElementsAre("a", "b", "c", "e"));
}

}  // namespace
}  // namespace infer
