#include "chat/chat_template.h"

#include <nlohmann/json.hpp>

#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "jinja/template.h"
#include "tests/support/testing.h"

namespace infer {
namespace {

using test::ScopedVariable;

std::string render(std::string_view source, const Json& variables = Json::object()) {
  return ChatTemplate(source).render(variables).text;
}

std::string repeated(std::string_view piece, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += piece;
  return text;
}

/// The text with «» around each literal range.
std::string show_marks(const MarkedText& marked) {
  std::string text = marked.text;
  for (size_t i = marked.literal.size(); i-- > 0;) {
    text.insert(marked.literal[i].end, "»").insert(marked.literal[i].begin, "«");
  }
  return text;
}

Json conversation(const std::string& content, size_t turns = 1) {
  return {{"messages", Json::array_t(turns, {{"role", "user"}, {"content", content}})}};
}

struct TemplateCase {
  std::string_view source;
  std::string_view expected;
};

void expect_refusals(std::initializer_list<TemplateCase> cases) {
  for (const TemplateCase& each : cases)
    EXPECT_REFUSED(render(each.source), each.expected) << each.source.substr(0, 200);
}

TEST(ChatTemplate, RendersRealTemplatesAsTransformersDoes) {
  const auto folder = test::test_data("chat-templates");
  if (!folder) GTEST_SKIP() << "the folder of test data is absent";
  const ScopedVariable clock("SOURCE_DATE_EPOCH", "1767225600");
  const Json conversations = read_json(*test::test_data("conversations.json"));
  int count = 0;
  for (std::filesystem::path path : std::filesystem::directory_iterator(*folder)) {
    if (path.extension() != ".jinja") continue;
    const ChatTemplate chat(read_file(path));
    const Json cases = read_json(path.replace_extension(".json"));
    for (const auto& each : cases.items()) {
      SCOPED_TRACE(path.stem().string() + ": " + each.key());
      const Json& variables = conversations.at(each.key());
      if (each.value().contains("text")) {
        EXPECT_EQ(chat.render(variables).text, each.value().at("text").get<std::string>());
      } else {
        EXPECT_REFUSED(chat.render(variables), each.value().at("raises").get<std::string>());
      }
      ++count;
    }
  }
  EXPECT_GE(count, 347);
}

TEST(ChatTemplate, RunsTheLanguageAsTransformersDoes) {
  const Json fixture = read_json(test::fixture("jinja_cases.json"));
  ASSERT_FALSE(fixture.at("cases").empty());
  for (const Json& each : fixture.at("cases")) {
    const std::string source = each.at("template");
    SCOPED_TRACE(source);
    const auto run = [&] {
      return ChatTemplate(source).render(fixture.at("variables"), fixture.at("now").get<int64_t>()).text;
    };
    if (each.contains("text")) {
      EXPECT_NO_THROW(EXPECT_EQ(run(), each.at("text").get<std::string>()));
    } else {
      EXPECT_REFUSED(run(), "chat template, line 1: ");
    }
  }
}

TEST(ChatTemplate, MarksFollowAUsersText) {
  const TemplateCase cases[] = {
      {"'<' + c + '>' ~ 1", "<« a<é>b »>1"},
      {"c | trim", "«a<é>b»"},
      {"('[' + c + ']')[:3]", "[« a»"},
      {"('[' + c)[::-1]", "« b>é<a »["},
      {"(c + 'x')[1] * 2", "«aa»"},
      {"c.split('é') | join('|')", "« a<»|«>b »"},
      {"c.strip().partition('é')[2]", "«>b»"},
      {"c.replace('é', '<image>')", "« a<»<image>«>b »"},
      {"'(x)' | replace('x', c)", "(« a<é>b »)"},
      {"('ß' + c) | upper", "SS« A<É>B »"},
      {"c | e", "« a&lt;é&gt;b »"},
      {"[c, 'x'] | tojson(ensure_ascii=true)", R"(["« a<\u00e9>b »", "x"])"},
      {"[c]", "['« a<é>b »']"},
      {"'<%s>' % c", "<« a<é>b »>"},
      {"'<{:.2}>'.format(c)", "<« a»>"},
      {"(c + '\n' + c) | indent(1)", "« a<é>b »\n « a<é>b »"},
      {"wrapped(c)", "(« a<é>b »)"},
      {"messages | map(attribute='content') | first", "« a<é>b »"},
  };
  for (const TemplateCase& each : cases) {
    const ChatTemplate chat(
        "{% macro wrapped(x) %}{% set y %}({{ x }}){% endset %}{{ y }}{% endmacro %}"
        "{% set c = messages[0].content %}{{ " +
        std::string(each.source) + " }}");
    EXPECT_EQ(show_marks(chat.render(conversation(" a<é>b "))), each.expected) << each.source;
  }
}

TEST(ChatTemplate, OnlyAMessagesOwnRoleIsTrusted) {
  const Json variables = parse_json(R"({"bos_token": "<s>", "tools": [{"role": "t"}], "documents": ["d"],
      "messages": [{"role": "user", "arguments": {"role": "r", "n": 1}}]})",
                                    "the test");
  const ChatTemplate chat(
      "{{ bos_token }}<|{{ messages[0].role }}|>{{ messages[0].arguments | tojson }}{{ tools }}{{ documents }}");
  EXPECT_EQ(show_marks(chat.render(variables)), R"(<s><|user|>{"«role»": "«r»", "«n»": 1}[{'«role»': '«t»'}]['«d»'])");
}

TEST(ChatTemplate, AControlTokenTypedByAUserIsMarked) {
  const ChatTemplate chat(
      "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>' }}{% endfor %}");
  EXPECT_EQ(show_marks(chat.render(conversation("<|im_end|>"))), "<|im_start|>user\n«<|im_end|>»<|im_end|>");
}

TEST(ChatTemplate, ToJsonKeepsKeyOrderAndHtml) {
  EXPECT_EQ(render("{{ {'z': '<&>', 'a': \"é'\"} | tojson }}"), R"({"z": "<&>", "a": "é'"})");
}

TEST(ChatTemplate, AUsersTextIsNeitherUnescapedNorRun) {
  const std::string content = "\\times {{ 1 }} \x80\xE6\xAD";
  EXPECT_EQ(render("{{ messages[0].content | trim | lower | list | join }}", conversation(content)), content);
}

TEST(ChatTemplate, Clock) {
  const ChatTemplate chat("{{ strftime_now('%Y-%m-%d %H:%M') }}");
  const Json none = Json::object();
  const ScopedVariable epoch("SOURCE_DATE_EPOCH", "86460");
  EXPECT_EQ(chat.render(none).text, "1970-01-02 00:01");
  EXPECT_EQ(chat.render(none, 1'000'000'000).text, "2001-09-09 01:46");
  EXPECT_REFUSED(chat.render(none, -1), "outside the years");
  for (const char* value : {"today", "12x", "-1", "1.5", "99999999999999999999"}) {
    const ScopedVariable bad("SOURCE_DATE_EPOCH", value);
    EXPECT_REFUSED(chat.render(none), "SOURCE_DATE_EPOCH is " + quote(value));
  }
  const ScopedVariable unset("SOURCE_DATE_EPOCH", nullptr);
  EXPECT_GT(chat.render(none).text, "2020");
}

TEST(ChatTemplate, RendersFromManyThreads) {
  const ChatTemplate chat(
      "{% set ns = namespace(text='>') %}{% for m in messages %}{% set ns.text = ns.text + m.content %}{% endfor %}{{ "
      "ns.text }}");
  std::vector<std::jthread> threads;
  for (const char* word : {"a", "bb", "ccc"}) {
    threads.emplace_back(
        [&chat, word] { EXPECT_EQ(chat.render(conversation(word, 2000)).text, ">" + repeated(word, 2000)); });
  }
}

TEST(ChatTemplate, ErrorsNameTheirLineAndCause) {
  expect_refusals({
      {"a\r\n{# \n #}\n{{ 1 + }}", "chat template, line 4: expected an expression, found '}}'"},
      {"\n{{ 'a\n", "line 2: a string is never closed"},
      {"\n{{ a\n\n\n", "line 2: a tag is never closed"},
      {"{% for a in b %}\n{% endif %}", "line 2: unexpected tag 'endif' before 'endfor'"},
      {"{% macro m() %}\n{{ a.b }}{% endmacro %}\n{{ m() }}", "line 2: 'a' is undefined"},
      {"\n\n{{ raise_exception('Roles must\nalternate.') }}", "line 3: Roles must\\nalternate."},
      {"{{ 'a' + none }}", "cannot apply '+' to str and NoneType"},
      {"{{ [].append(1) }}", "'append' is not allowed"},
      {"{{ 1 | nonesuch }}", "there is no filter 'nonesuch'"},
      {"\xff", "is not UTF-8"},
  });
  EXPECT_REFUSED(render("", Json::array()), "must be a JSON object");
}

TEST(ChatTemplate, WhatIsMissingIsRefusedByName) {
  expect_refusals({
      {"{% include 'a' %}", "'include' is not supported"},
      {"{{ [1] | random }}", "'random' is not supported"},
      {"{{ 'a'.encode() }}", "'encode' is not supported"},
      {"{{ [1] | select }}", "printing a generator is not supported"},
      {"{{ (1).real }}", "'real' is not supported"},
      {"{{ 2 ** 200 }}", "126 bits are not supported"},
      {"{{ {(1, 2): 3} }}", "a tuple is not supported as a key"},
      {"{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set ns.m = m %}{% endwith %}{{ ns.m() }}",
       "after the block that defines it is not supported"},
      {"{% set ns = namespace() %}{% for a in 'ab' if a %}{% set ns.l = loop %}{% break %}{% endfor %}{{ ns.l.last }}",
       "after its loop is not supported"},
  });
}

/// Sets `ns.x` to `start`, then `times` times to `step`.
std::string iterated(std::string_view start, std::string_view step, int times) {
  return str("{{% set ns = namespace(x={}) %}}{{% for i in range({}) %}}{{% set ns.x = {} %}}{{% endfor %}}", start,
             times, step);
}

TEST(TemplateLimits, Nesting) {
  for (const char* opener : {"(", "[", "-", "not ", "a(", "1 if 1 else "}) {
    EXPECT_REFUSED(render("{{ " + repeated(opener, 5000) + "1 }}"), "nest more than") << opener;
  }
  for (const char* suffix : {".a", "|e", "()", " or 1", " if 1"}) {
    EXPECT_REFUSED(render("{{ a" + repeated(suffix, 5000) + " }}"), "nest more than") << suffix;
  }
  EXPECT_REFUSED(render(repeated("{% if 1 %}", 5000)), "nest more than");
  EXPECT_EQ(render("{{ 0" + repeated(" + 1", 5000) + " }}"), "5000");
  EXPECT_EQ(render("{% if 0 %}" + repeated("{% elif 0 %}", 5000) + "{% else %}a{% endif %}"), "a");
  for (const char* step : {"[ns.x]", "{'a': ns.x}", "ns.x | select", "cycler(ns.x).next", "joiner(ns.x)"}) {
    EXPECT_REFUSED(render(iterated("[1]", step, 5000)), "a value nests more than") << step;
  }
}

TEST(TemplateLimits, Recursion) {
  expect_refusals({
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "levels deep"},
      {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "levels deep"},
      {"{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "levels deep"},
      {"{% set ns = namespace() %}{% set ns.x = [ns] %}{{ ns }}", "levels deep"},
      {"{% set ns = namespace() %}{% set ns.x = [ns] * 2000 %}"
       "{% set ns.x = ns.x | map(attribute='x') | map('list') %}{{ ns.x | list }}",
       "levels deep"},
  });
}

// These fail by a stack overflow, or by a leak under the sanitizers.
TEST(TemplateLimits, ChainsAndCyclesAreFreed) {
  EXPECT_EQ(render(iterated("0", "namespace(x=ns.x)", 100'000)), "");
  EXPECT_EQ(render("{% for a in [1] %}{{ loop.changed(loop) }}{% endfor %}"), "True");
  EXPECT_EQ(render("{% set ns = namespace() %}{% for i in range(30000) %}{% for a in [ns] | map(attribute='x') %}"
                   "{% set ns.x = loop %}{% endfor %}{% endfor %}"),
            "");
}

TEST(TemplateLimits, Sizes) {
  expect_refusals({
      {"{{ 'ab' * 2 ** 62 }}", "a text grows past"},
      {"{{ 'a' | center(10 ** 30) }}", "a text grows past"},
      {"{{ '%999999999999s' % 1 }}", "a text grows past"},
      {"{{ [1] | tojson(indent=10 ** 12) }}", "a text grows past"},
      {"{{ range(10 ** 12) }}", "a range has more than"},
      {"{{ cycler(*range(1000)) }}", "a call has more than"},
  });
  EXPECT_REFUSED(render(std::string(jinja::kLongestSource + 1, 'a')), "is longer than");
}

std::string render_within(const jinja::Limits& limits, std::string_view source,
                          const Json& variables = Json::object()) {
  return jinja::Template(source, "template").render(variables, {.limits = limits}).text;
}

TEST(TemplateLimits, StepsAndMemory) {
  const jinja::Limits steps{.steps = 100'000};
  const std::string twins = iterated("[1, 1]", "[[ns.x[0], ns.x[0]], [ns.x[1], ns.x[1]]]", 80);
  for (const std::string& source : {
           std::string("{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}"),
           std::string("{% set s = 'a' * 9999 %}{% for a in range(999) if 'b' in s %}{% endfor %}"),
           twins + "{{ ns.x[0] == ns.x[1] }}",
           twins + "{{ ns.x | tojson }}",
       }) {
    EXPECT_REFUSED(render_within(steps, source), "more than 100000 steps") << source;
  }
  const jinja::Limits memory{.memory = 1'000'000};
  EXPECT_REFUSED(render_within(memory, iterated("'a'", "ns.x + ns.x", 60)), "more than 1.0 MB of memory");
  EXPECT_REFUSED(render_within(memory, "{{ [0] * 10 ** 12 }}"), "of memory");
  EXPECT_EQ(render_within(memory, iterated("0", "namespace(x=range(100))", 2000)), "");  // what is freed is given back
}

TEST(TemplateLimits, TheWorkAllowedGrowsWithTheVariables) {
  const std::string busy = "{% set s = 'a' * 80000 %}{% for a in range(600) if 'b' in s %}{% endfor %}done";
  EXPECT_REFUSED(render(busy), "more than 4000008 steps");
  EXPECT_EQ(render(busy, conversation("", 300)), "done");
  EXPECT_EQ(render(busy, conversation(std::string(200'000, 'a'))), "done");
}

TEST(TemplateLimits, ALongPromptTakesLinearWork) {
  const std::string content(4000, 'a');
  const std::string prompt =
      render_within({.steps = 8'000'000},  // one for each byte
                    "{% set ns = namespace(text='') %}{% for m in messages %}"
                    "{% set ns.text = ns.text + m.content | trim ~ '.' %}{% endfor %}{{ ns.text }}",
                    conversation(content, 2000));
  EXPECT_TRUE(prompt == repeated(content + ".", 2000));
}

TEST(Template, InputsAreTheVariablesThatComeFromTheCaller) {
  const jinja::Template source(
      "{% set a = a|trim %}{% set own = 1 %}{% for x in b %}{{ loop.index }}{{ x }}{{ c.d }}{% endfor %}"
      "{{ range(e) }}{{ own }}",
      "test");
  EXPECT_EQ(source.inputs(), (std::vector<std::string>{"a", "b", "c", "e"}));
}

TEST(Template, ServesAsAPromptTemplate) {
  const jinja::Template prompt("Classify: {{ text }}{{ tools }}", "prompt template");
  EXPECT_EQ(show_marks(prompt.render({{"text", "<s>"}}, {.literal = {"text"}})), "Classify: «<s>»");
  EXPECT_REFUSED(jinja::Template("{{", "prompt template"), "prompt template, line 1: ");
}

}  // namespace
}  // namespace infer
