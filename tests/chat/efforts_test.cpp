// A template gets a level of reasoning effort that it takes.
#include "tests/chat/own_templates.h"
#include "tests/chat/speaking.h"
#include "tests/support/testing.h"

namespace infer::test {
namespace {

/// It starts a prompt with the level, and refuses any that is not in the list.
std::string taking(const std::string& levels) {
  return "{% set level = reasoning_effort | default('low') %}{% if level not in " + levels +
         " %}{{ raise_exception('no such level') }}{% endif %}{{ level }};" + kInklingForm;
}

std::string level_in(const std::string& source, const Json& effort, std::optional<bool> thinks = {}) {
  ChatRequest request = {.messages = {{Role::user, {Text{"Hello"}}}}, .thinks = thinks};
  if (!effort.is_null()) request.variables = dump_json({{"reasoning_effort", effort}});
  return std::string(before(Speaking(source, Markers::control).prompt(request), ";"));
}

TEST(Efforts, ALevelThatIsRefusedBecomesTheNearest) {
  const std::string source = taking("['low', 'medium', 'xhigh', 0.5]");
  for (const auto& [asked, given] : std::map<std::string, std::string>{{"none", "low"},
                                                                       {"minimal", "low"},
                                                                       {"low", "low"},
                                                                       {"medium", "medium"},
                                                                       {"high", "xhigh"},
                                                                       {"max", "xhigh"}})
    EXPECT_EQ(level_in(source, asked), given);
  EXPECT_EQ(level_in(source, 0.5), "0.5");
  EXPECT_REFUSED(level_in(source, "heroic"), "no such level");
  EXPECT_EQ(level_in(taking("['none', 'low']"), "minimal"), "low");
}

TEST(Efforts, ALevelForAllRequestsDoesNotHideTheTemplatesHabits) {
  const Tokenizer tokenizer = vocabulary_for("", Markers::text);
  const std::string source = replaced(taking("['low']"), kInklingForm, "") +
                             "{% for m in messages %}[{{ m.role }}]{% if m.reasoning_content %}<idea>"
                             "{{ m.reasoning_content }}</idea>{% endif %}{{ m.content }}</s>{% endfor %}"
                             "{{ '[assistant]' if add_generation_prompt }}";
  const chat::Renderer renderer(source, {{"reasoning_effort", "high"}}, tokenizer);
  EXPECT_EQ(renderer.syntax().dialect.thinking[0].open, "<idea>");
}

TEST(Efforts, NoneTurnsThinkingOffWhereNothingElseDoes) {
  const std::string source = taking("['none', 'low', 'high']");
  EXPECT_EQ(level_in(source, "high", false), "none");
  EXPECT_EQ(level_in(source, nullptr, true), "low");
  EXPECT_EQ(level_in(source + "{{ enable_thinking }}", nullptr, false), "low");
  EXPECT_EQ(level_in("{{ reasoning_effort | default('medium') }};", nullptr, false), "medium");
}

TEST(Efforts, ATemplateMayCallItStrength) {
  const std::string source = "{{ reasoning_strength | default('high') }};";
  EXPECT_EQ(level_in(source, "low"), "low");
  EXPECT_EQ(level_in(source, nullptr), "high");
  EXPECT_TRUE(Speaking(source, Markers::text).renderer.reads("reasoning_effort"));
}

}  // namespace
}  // namespace infer::test
