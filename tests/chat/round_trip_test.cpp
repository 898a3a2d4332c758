// What a template renders for a message is parsed back to that message, and its grammar admits it.
#include <gmock/gmock.h>

#include "base/error.h"
#include "tests/chat/published.h"
#include "tests/chat/speaking.h"

namespace infer::test {
namespace {

constexpr const char* kQuestion = "When is high tide?";
constexpr const char* kThought = "A table would tell.\nIf 1 < 2, ask for Brest’s.";
constexpr const char* kAnswer = "Let me look [1].\n\nOne moment…";

const Json& both_calls() {
  static const Json kCalls = Json::parse(R"([
    {"id": "abcDEF123", "type": "function", "function": {"name": "get_tide",
     "arguments": {"hours": 12, "harbour": " Br\"est\\\n  <b>it's</b> 港, {x}\n", "code": "007", "unit": "ft"}}},
    {"id": "ghiJKL456", "type": "function", "function": {"name": "get_tide_table",
     "arguments": {"days": [1.5, "a b", null, {"k": [true]}], "exact": false, "note": null}}}])");
  return kCalls;
}

struct Rendered {
  std::string before;   ///< what the template writes for every answer
  std::string written;  ///< by the model
};

/// In the first of the forms that templates take. Nothing if it refuses all, or leaves out a call.
std::optional<Rendered> rendered_answer(const std::string& source, const std::string& thought, const std::string& text,
                                        Json calls) {
  Json variables = Speaking::variables();
  variables["tools"] = Json::parse(R"([{"type": "function", "function": {"name": "get_tide", "description": "A",
      "parameters": {"type": "object", "properties": {}, "required": []}}}])");
  variables["enable_thinking"] = true;
  variables["messages"] = {{{"role", "user"}, {"content", kQuestion}}};
  const ChatTemplate chat(source);
  const std::string prompt = chat.render_leniently(variables, 0).text;
  variables["add_generation_prompt"] = false;
  for (const int form : {0, 1, 2}) {
    Json& message = variables["messages"][1] = {{"role", "assistant"}, {"content", text}};
    if (!thought.empty()) message["reasoning_content"] = message["thinking"] = thought;
    if (!thought.empty() && contains(source, "[THINK]") && contains(source, "'thinking'"))
      message["content"] = {{{"type", "thinking"}, {"thinking", thought}}, {{"type", "text"}, {"text", text}}};
    for (Json& call : calls) {
      if (form == 1) call["function"]["arguments"] = dump_json(call["function"]["arguments"]);
    }
    if (form == 2 && text.empty()) message["content"] = nullptr;
    if (!calls.empty()) message["tool_calls"] = calls;
    std::string whole;
    try {
      whole = after(chat.render_leniently(variables, 0).text, kQuestion);
    } catch (const Error&) {
      continue;
    }
    if ((!calls.empty() && !contains(whole, "007")) || (calls.size() > 1 && !contains(whole, "exact"))) continue;
    std::string header(after(prompt, kQuestion));
    // Command R+ has instructions before the header of a new answer, and after the last message.
    if (const std::string role = "<|CHATBOT_TOKEN|>"; contains(header, "Write 'Action:'")) {
      header = std::string(before(whole, role)) + role;
      whole = before(whole, "<|START_OF_TURN_TOKEN|><|SYSTEM_TOKEN|>");
    }
    // A prompt may open thinking that the template does not write for a finished message.
    while (!whole.starts_with(header)) header.resize(std::min(header.find_last_of("<\n"), header.size() - 1));
    if (whole[header.size()] == '\n' && header.size() < after(prompt, kQuestion).size()) header += '\n';
    if (whole.substr(header.size()).starts_with("</think>")) header += "</think>";
    whole = replaced(whole, "\n<|end|>\n</s>", "</s>");  // Apriel's turns end there, unlike Harmony's
    return Rendered{header, whole.substr(header.size())};
  }
  return std::nullopt;
}

/// Gives whether the template writes such a message.
bool check_round_trip(const std::string& source, const std::string& thought, const std::string& text,
                      const Json& calls) {
  const std::optional<Rendered> rendered = rendered_answer(source, thought, text, calls);
  if (!rendered) return false;
  for (const Markers markers : {Markers::control, Markers::user_defined, Markers::text}) {
    SCOPED_TRACE(str("with markers of kind {}, in\n{}", static_cast<int>(markers), rendered->written));
    const Speaking model(source, markers, rendered->written);
    const bool has_tools = model.renderer.syntax().dialect.calls.has_value();
    EXPECT_TRUE(has_tools || calls.empty());
    const chat::AnswerGrammar rules = model.grammar(has_tools ? kTools : std::vector<Tool>());
    const chat::Opening opening = model.renderer.syntax().opening_of(model.tokenizer.encode(rendered->before), true);
    const ChatMessage message = model.parsed(rendered->written, rules.functions, opening);

    std::string turn;
    for (const Token token : model.tokens(rendered->written)) turn += model.tokenizer.piece(token);
    EXPECT_EQ(message.thinking(), contains(turn, kThought) ? thought : "");
    if (calls.empty()) {  // a template without a token for the end of a turn ends it with blanks
      EXPECT_EQ(trimmed(message.text()), text);
    } else {
      EXPECT_EQ(message.text(), contains(turn, kAnswer) ? text : "");
    }
    const std::vector<ToolCall> made = message.calls();
    EXPECT_EQ(made.size(), calls.size());
    for (size_t i = 0; i < std::min(made.size(), calls.size()); ++i) {
      EXPECT_EQ(made[i].name, calls[i]["function"]["name"].get<std::string>());
      EXPECT_EQ(nlohmann::json::parse(made[i].arguments, nullptr, false),
                nlohmann::json(calls[i]["function"]["arguments"]))
          << made[i].arguments;
    }
    // Gemma's template puts the text after the calls, where its model never writes any.
    if (!contains(after(turn, "007"), kAnswer)) {
      EXPECT_EQ(model.refused(rendered->written, rules, opening), "");
    }
    if (has_tools && (calls.empty() || text.empty())) {
      EXPECT_EQ(model.refused(rendered->written, model.grammar(kTools, {}, true), opening).empty(), !calls.empty())
          << "where a call is required";
    }
  }
  return true;
}

TEST(RoundTrip, EveryTemplatesCallsAreReadBack) {
  if (!test_data("chat-templates")) GTEST_SKIP() << "the chat templates are absent";
  std::vector<std::string> without_calls;
  std::vector<std::string> with_one_call;
  for (const auto& [name, source] : all_templates()) {
    SCOPED_TRACE(name);
    const Json one = Json::array({both_calls()[0]});
    if (name == "gpt-oss" || name.starts_with("llama3.")) {  // ours write earlier messages that no model does
      EXPECT_TRUE(check_round_trip(source, kThought, "", one));
    } else if (!check_round_trip(source, kThought, "", one)) {
      if (!find_builtin_template(name)) without_calls.push_back(name);
    } else if (!check_round_trip(source, kThought, kAnswer, both_calls()) &&
               !check_round_trip(source, kThought, "", both_calls())) {
      check_round_trip(source, kThought, kAnswer, one);
      with_one_call.push_back(name);
    }
  }
  EXPECT_THAT(without_calls, ::testing::ElementsAre("LFM2-8B-A1B", "MiroThinker", "ibm-granite-granite-3.3-2B-Instruct",
                                                    "microsoft-Phi-3.5-mini-instruct"));
  EXPECT_THAT(with_one_call,
              ::testing::ElementsAre("GigaChat3-10B-A1.8B", "GigaChat3.1-10B-A1.8B", "meta-llama-Llama-3.1-8B-Instruct",
                                     "meta-llama-Llama-3.2-3B-Instruct", "openai-gpt-oss-120b"));
}

TEST(RoundTrip, EveryTemplatesThinkingAndTextAreReadBack) {
  for (const auto& [name, source] : all_templates()) {
    SCOPED_TRACE(name);
    if (contains(source, "think") || contains(source, "THINK")) {
      EXPECT_TRUE(check_round_trip(source, kThought, kAnswer, Json::array()));
    }
  }
}

TEST(RoundTrip, AFormatHoldsTheTextOfAMessageAmongOthers) {
  const AnswerFormat format = {AnswerFormat::Kind::json_schema, R"({"type": "object"})"};
  const std::string json = R"({"hour": 6})";
  for (const char* source : {kInklingForm, kMuseForm}) {
    for (const std::string thought : {kThought, ""}) {
      const Speaking model(source, Markers::control);
      const chat::AnswerGrammar rules = model.grammar(kTools, format);
      const auto written = [&](const std::string& text, const Json& calls = Json::array()) {
        return rendered_answer(source, thought, text, calls).value_or(Rendered()).written;
      };
      EXPECT_EQ(model.refused(written(json), rules), "");
      EXPECT_EQ(model.refused(written("", both_calls()), rules), "");
      EXPECT_THAT(model.refused(written("Six."), rules), ::testing::EndsWith("|>S"));
      const ChatMessage message = model.parsed(written(json), rules.functions, {}, format.kind);
      EXPECT_EQ(message.thinking(), thought);
      EXPECT_EQ(message.text(), json);
    }
  }
}

/// Formats that no file in the dialects' folder and no template at hand has.
TEST(RoundTrip, UnseenFormatsAreDerived) {
  const auto with = [](const std::string& thinking, const std::string& text, const std::string& calls) {
    return "{{ tools | tojson }}{% for m in messages %}<|{{ m.role }}|>{% if m.role != 'assistant' %}{{ m.content }}{% "
           "else %}"
           "{% if m.reasoning_content %}" +
           replaced(thinking, "…", "{{ m.reasoning_content }}") + "{% endif %}{% if m.content %}" +
           replaced(text, "…", "{{ m.content }}") +
           "{% endif %}{% for call in m.tool_calls or [] %}{% set f = call.function %}" + calls +
           "{% endfor %}{% endif %}</s>{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}";
  };
  const std::string pairs = "{% for k, v in f.arguments.items() %}";
  const std::string raw = "{{ v if v is string else v | tojson }}";
  const std::vector<std::string> sources = {
      // As MiniMax's.
      with("<think>\n…\n</think>\n\n", "…",
           "{{ '<minimax:tool_call>\n' if loop.first }}<invoke name=\"{{ f.name }}\">\n" + pairs +
               "<parameter name=\"{{ k }}\">" + raw +
               "</parameter>\n{% endfor %}</invoke>\n{{ '</minimax:tool_call>' if loop.last }}"),
      with("<|reason|>…<|done|>", "<|say|>…<|done|>", "<|do|>{{ call | tojson }}<|done|>"),
      with("<idea>…</idea>", "<reply>\n…\n</reply>",
           "<{{ 'run' }} f={{ f.name }}>" + pairs + "<arg {{ k }}>" + raw + "</arg {{ k }}>{% endfor %}</run>"),
      with("[PLAN]…[/PLAN]", "…",
           "{{ '[CALLS]' if loop.first else '; ' }}{{ f.name }}(" + pairs +
               "{{ k }}={{ v | tojson }}{{ ', ' if not loop.last }}{% endfor %})"),
      with("<|mull|>…<|sep|>", "…", "<|call_begin|>{{ loop.index0 }} {{ f.name }}<|sep|>{{ f.arguments }}<|call_end|>"),
      // Each section is a message, so that the end of thinking is also the end of every prompt.
      with("<|mull|>…<|assistant|>", "<|say|>…<|assistant|>", "<|do|>{{ f | tojson(ensure_ascii=true) }}"),
      with("<think>…</think>", "<|say|>…<|over|>", "<|do|>{{ f | tojson }}{{ '<|over|>' if loop.last }}"),
      with("<think>…</think>", "…",
           "<call {{ f.name }}>" + pairs + "<|x|><{{ k }}>" + raw + "<|x|></{{ k }}>{% endfor %}<|x|></call>"),
  };
  for (const std::string& source : sources) {
    SCOPED_TRACE(source);
    EXPECT_TRUE(check_round_trip(source, kThought, kAnswer, both_calls()));
    EXPECT_TRUE(check_round_trip(source, "", "", both_calls()));
    EXPECT_TRUE(check_round_trip(source, "", kAnswer, Json::array()));
  }
}

}  // namespace
}  // namespace infer::test
