#include "chat/habits.h"

#include "base/strings.h"
#include "chat/call_writer.h"

namespace infer::chat {

Json Habits::assistant(const std::string& text, const std::string& thinking, Json calls) const {
  Json message = {{"role", "assistant"}, {"content", text}};
  if (!thinking.empty() || wants_empty_thinking) {
    message["reasoning_content"] = thinking;
    if (thinking_key == "content") {
      message["content"] = {{{"type", "thinking"}, {"thinking", thinking}}, {{"type", "text"}, {"text", text}}};
    } else if (text.empty() || calls.empty() || writes_thinking_beside_text_and_calls) {
      message[thinking_key] = thinking;
    }
  }
  if (calls.empty()) return message;
  for (Json& call : calls) {
    Json& arguments = call["function"]["arguments"];
    if (wants_arguments_as_text && !arguments.is_string()) arguments = written_value(arguments, {});
  }
  if (wants_null_beside_calls && text.empty()) message["content"] = nullptr;
  message["tool_calls"] = std::move(calls);
  return message;
}

bool Habits::writes(const Prober& prober, std::vector<Json> messages,
                    std::initializer_list<std::string_view> words) const {
  messages.insert(messages.begin(), probe::message("user", probe::kUser));
  const std::string text = prober.render(messages, {.has_tools = lists_tools});
  return std::ranges::all_of(words, [&](std::string_view word) { return contains(text, word); });
}

void Habits::find_call_form(const Prober& prober) {
  using namespace probe;
  const Json one = Json::array({call(0)});
  for (int form = 0; form < 4 && !writes_calls; ++form) {
    wants_arguments_as_text = form % 2 != 0;
    wants_null_beside_calls = form / 2 != 0;
    writes_calls = writes(prober, {assistant("", "", one)}, {kValues[0]});
  }
  Json result = message("tool", kThought);
  result["tool_call_id"] = kIds[0];
  const Json asking = writes_calls ? assistant("", "", one) : assistant(kText);
  writes_results = writes(prober, {asking, result}, {kThought});
  if (!writes_results) {
    result["name"] = kNames[0];
    writes_results = wants_result_names = writes(prober, {asking, result}, {kThought});
  }
  if (!writes_calls) return;
  writes_calls_beside_text = writes(prober, {assistant(kText, "", one)}, {kValues[0]});
  writes_text_beside_calls = !writes_calls_beside_text || writes(prober, {assistant(kText, "", one)}, {kText});
  writes_several_calls = writes(prober, {assistant("", "", Json::array({call(0), call(1)}))}, {kValues[0], kValues[1]});
  Json long_id = one;
  long_id[0]["id"] = "call_0123456789";
  wants_short_ids = !writes(prober, {assistant("", "", long_id)}, {kValues[0]});
}

void Habits::find_thinking_key(const Prober& prober) {
  using namespace probe;
  const Json one = Json::array({call(0)});
  for (const char* key : {"reasoning_content", "thinking", "reasoning", "tool_plan", "content"}) {
    thinking_key = key;
    // A template that knows no parts may print the list itself.
    if (thinking_key == "content" && writes(prober, {assistant(kText, kThought)}, {"type", "thinking"})) break;
    if (writes(prober, {assistant(kText, kThought)}, {kThought}) ||
        (writes_calls && writes(prober, {assistant("", kThought, one)}, {kThought}))) {
      writes_thinking_beside_text_and_calls =
          !writes_calls_beside_text || writes(prober, {assistant(kText, kThought, one)}, {kValues[0]});
      return;
    }
  }
  thinking_key = "reasoning_content";
  const auto before_text = [&](bool thinks) {
    return std::string(
        between(prober.render({message("user", kUser), assistant(kText)}, {.thinks = thinks}), kUser, kText));
  };
  const std::string on = before_text(true);
  if (const std::string off = before_text(false); off.starts_with(on)) no_thinking = off.substr(on.size());
}

Habits::Habits(const Prober& prober) {
  using namespace probe;
  const Json user = message("user", kUser);
  const Json system = message("system", kValues[0]);
  if (!contains(prober.render({user}, {.asks_for_answer = true}), kUser)) {
    // Then nothing is known of it, and it gets a conversation as that is.
    lists_tools = writes_calls = writes_calls_beside_text = writes_several_calls = writes_results = true;
    return;
  }
  lists_tools = contains(prober.render({user}, {.has_tools = true, .asks_for_answer = true}), kNames[1]);
  wants_empty_thinking =
      !writes(prober, {assistant(kText)}, {kText}) && writes(prober, {assistant(kText, kThought)}, {kText});
  writes_system = contains(prober.render({system, user}, {.asks_for_answer = true}), kValues[0]);
  writes_system_before_answer = contains(prober.render({system, user, assistant(kText)}, {}), kValues[0]);
  const std::string later =
      prober.render({system, message("system", kThought), user, assistant(kText), message("system", kValues[1]), user},
                    {.asks_for_answer = true});
  writes_later_system = contains(later, kValues[0]) && contains(later, kThought) && contains(later, kValues[1]);
  find_call_form(prober);
  find_thinking_key(prober);
}

}  // namespace infer::chat
