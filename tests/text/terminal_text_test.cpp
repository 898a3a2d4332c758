#include <gmock/gmock.h>

#include "tests/support/testing.h"
#include "text/markdown.h"
#include "text/word_wrapper.h"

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

/// Checked to be the same however the text is divided.
std::string wrapped(size_t columns, std::initializer_list<std::string_view> pieces) {
  WordWrapper in_pieces(columns);
  WordWrapper at_once(columns);
  std::string shown;
  std::string whole;
  for (const std::string_view piece : pieces) {
    shown += in_pieces.push(piece);
    whole += piece;
  }
  shown += in_pieces.finish();
  whole = at_once.push(whole);
  EXPECT_EQ(whole + at_once.finish(), shown);
  return shown;
}

// The first is what Python's textwrap.fill gives.
TEST(WordWrap, BreaksBetweenWords) {
  EXPECT_EQ(wrapped(10, {"The qu", "ick brown fox", " jum", "ps over a dog"}),
            "The quick\nbrown fox\njumps over\na dog");
  EXPECT_EQ(wrapped(6, {"a\n  b cd ", "é\x1b[1m", "é\x1b[0m abc"}), "a\n  b cd\né\x1b[1mé\x1b[0m abc");
  EXPECT_EQ(wrapped(4, {"a abcde", "fgh i"}), "a\nabcdefgh\ni");
  EXPECT_EQ(wrapped(5, {"日本", "語です"}), "日本\n語で\nす");
  EXPECT_EQ(wrapped(4, {"```\nab cd", " ef\n```\nab cd"}), "```\nab cd ef\n```\nab\ncd");
}

}  // namespace
}  // namespace infer
