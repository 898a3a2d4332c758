#include "chat/history.h"

#include <deque>

#include "base/error.h"
#include "base/strings.h"
#include "chat/call_writer.h"
#include "chat/pictures.h"
#include "chat/turns.h"

namespace infer::chat {
namespace {

const char* role_name(Role role) {
  constexpr std::array kNames = {"system", "user", "assistant", "tool"};
  return kNames[static_cast<size_t>(role)];
}

/// Templates want an object. One that a model left unfinished stays a text, or with `needs_object` goes into one.
Json arguments_of(const ToolCall& call, bool needs_object, Placeholders& placeholders) {
  try {
    Json arguments = trimmed(call.arguments).empty() ? Json::object()
                                                     : parse_json(placeholders.with_spellings_kept(call.arguments), "");
    if (arguments.is_object() || !needs_object) return arguments;
  } catch (const Error&) {
  }
  return needs_object ? Json{{"arguments", call.arguments}} : Json(call.arguments);
}

Json call_json(const ToolCall& call, const Json& arguments) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", arguments}}}};
}

/// Gives every call an id of the form that the template needs, and every result that of its call. Returns the
/// functions' names by id.
std::map<std::string, std::string> link_results(Messages& messages, const Habits& habits, const Dialect& dialect) {
  std::map<std::string, std::string> names;
  std::map<std::string, std::string> renamed;
  std::deque<std::string> unanswered;
  const auto as_is = [](std::string_view text) { return std::string(text); };
  size_t index = 0;
  for (ChatMessage& message : messages) {
    if (message.role == Role::assistant) unanswered.clear();
    for (MessagePart& part : message.parts) {
      if (auto* call = std::get_if<ToolCall>(&part)) {
        std::string& id = renamed[call->id] = call->id;
        const bool is_short = id.size() == 9;
        if (id.empty() || (habits.wants_short_ids && !is_short)) id = str("call{:05}", index % 100'000);
        if (dialect.calls && !dialect.calls->id.empty())
          id = filled(dialect.calls->id, call_json(*call, {}), index, "", as_is);
        names[unanswered.emplace_back(call->id = id)] = call->name;
        ++index;
      } else if (auto* result = std::get_if<ToolResult>(&part)) {
        const auto known = result->call_id.empty() ? renamed.end() : renamed.find(result->call_id);
        if (known != renamed.end()) result->call_id = known->second;
        if (known == renamed.end() && !unanswered.empty()) result->call_id = unanswered.front();
        if (!unanswered.empty()) unanswered.pop_front();
      }
    }
  }
  return names;
}

/// For a template that writes no list of tools.
std::string tool_instructions(const Json& tools, const Dialect::Calls& form, const Trust& trust) {
  std::string text = "You can call these functions. Each line describes one, with a JSON Schema for its arguments.\n\n";
  for (const Json& tool : tools) text += written_value(tool.contains("function") ? tool["function"] : tool, {}) + "\n";
  const Json example = call_json({"call00000", "function_name"}, {{"argument_name", "value"}});
  return text + "\nTo call one, write this and wait for its result:\n" +
         written_calls(Json::array({example}), 0, form, trust);
}

/// For a template that knows no role `tool`.
Messages with_results_from_user(Messages messages) {
  Messages changed;
  bool follows_result = false;
  for (ChatMessage& message : messages) {
    const bool is_result = message.role == Role::tool;
    if (is_result) message = {Role::user, {Text{str("<tool_response>\n{}\n</tool_response>", message.text())}}};
    std::exchange(follows_result, is_result) && is_result ? append_message(changed.back(), message)
                                                          : changed.push_back(std::move(message));
  }
  return changed;
}

Json template_tools(const std::vector<Tool>& tools, bool is_complete) {
  Json list = Json::array();
  for (const Tool& tool : tools) {
    if (!tool.is_listed) continue;
    const bool has_own = !tool.definition.empty() && !is_complete;
    if (has_own) {
      list.push_back(parse_json(tool.definition, "a tool's definition"));
      continue;
    }
    Json parameters = tool.parameters.empty() ? Json() : parse_json(tool.parameters, "a tool's parameters");
    if (!parameters.is_object()) parameters = Json::object();
    parameters.emplace("type", "object");
    parameters.emplace("properties", Json::object());
    for (Json& property : parameters["properties"]) {
      if (!is_complete || !property.is_object()) continue;
      property.emplace("description", "");
      property.emplace("type", "any");
    }
    if (is_complete) parameters.emplace("required", Json::array());
    list.push_back(
        {{"type", "function"},
         {"function", {{"name", tool.name}, {"description", tool.description}, {"parameters", parameters}}}});
  }
  return list;
}

void add_template_keys(const std::string& text, Json& message) {
  if (text.empty()) return;
  const Json keys = parse_json(text, "a message's template keys");
  if (!keys.is_object()) throw UsageError("a message's template keys must be a JSON object");
  const Json own = message;
  auto& members = message.get_ref<Json::object_t&>();  // which can grow without a search
  for (const auto& [key, value] : keys.items()) {
    if (!own.contains(key)) members.emplace_back(key, value);
  }
}

}  // namespace

std::string HistoryWriter::thinking_before_calls(const std::string& thought) const {
  if (habits.no_thinking.empty()) return "";
  if (thought.empty()) return placeholders.stand_for_missing(habits.no_thinking);
  return placeholders.stand_for(dialect.thinking[0].open) + thought + placeholders.stand_for(dialect.thinking[0].close);
}

void HistoryWriter::move_text_before(Json& calls, const std::string& text, Json& messages) const {
  // Where a call must open its message, the model should never see one after a text.
  if (!dialect.calls || dialect.calls->first.empty()) return messages.push_back(habits.assistant(text));
  const std::string_view head = dialect.calls->first[0];
  const std::string_view start =
      head.substr(0, std::min({head.find("{name}"), head.find("{id}"), head.find("{index}")}));
  Json& name = calls[0]["function"]["name"];
  name = placeholders.stand_for_text_before(text + (start.starts_with('\n') ? "\n" : ""), trimmed(start)) +
         name.get<std::string>();
}

Json HistoryWriter::content_of(const ChatMessage& message, const std::string& text) const {
  if (pictures == nullptr) return text;
  const bool has_parts = writes_images && message.role == Role::user;
  return pictures->content_of(
      text, has_parts ? std::nullopt : std::optional(placeholders.stand_for(pictures->tower().framed)));
}

void HistoryWriter::write(Messages conversation, const std::vector<Tool>& tools, Json& variables) const {
  const bool alternates = fitting != Fitting::none;
  const Trust trust = [&](std::string_view marker) { return placeholders.stand_for(marker); };
  const Dialect::Calls form =
      dialect.calls.value_or(Dialect::Calls{.first = {R"({"name": "{name}", "arguments": )"}, .last = {"}"}});
  const std::map<std::string, std::string> names = link_results(conversation, habits, dialect);
  const bool lists_tools = habits.lists_tools && fitting != Fitting::turns_and_tools;
  if (!tools.empty() && lists_tools) variables["tools"] = template_tools(tools, alternates);
  if (alternates && (tools.empty() ? member(variables, "tools").is_null() : !lists_tools))
    variables["tools"] = Json::array();
  if (!tools.empty() && !lists_tools) {
    if (conversation.empty() || conversation[0].role != Role::system)
      conversation.insert(conversation.begin(), {Role::system});
    append_message(conversation[0],
                   {Role::system, {Text{tool_instructions(template_tools(tools, false), form, trust)}}});
  }
  if (alternates) conversation = with_every_result(std::move(conversation));
  if (!habits.writes_results) conversation = with_results_from_user(std::move(conversation));
  const bool ends_with_user = !conversation.empty() && conversation.back().role == Role::user;
  const bool keeps_system = ends_with_user ? habits.writes_system : habits.writes_system_before_answer;
  if (alternates || !keeps_system || !habits.writes_later_system)
    conversation = with_one_system(std::move(conversation), keeps_system);
  if (alternates) conversation = alternating(std::move(conversation));
  if (habits.writes_calls && !habits.writes_several_calls) conversation = with_single_calls(std::move(conversation));

  if (pictures != nullptr) pictures->start_writing();
  Json list = Json::array();
  size_t index = 0;
  for (const ChatMessage& message : conversation) {
    std::string text = message.text();
    Json calls = Json::array();
    for (const ToolCall& call : message.calls())
      calls.push_back(call_json(call, arguments_of(call, alternates, placeholders)));
    const size_t first_index = std::exchange(index, index + calls.size());
    if (!calls.empty() && !(text.empty() ? habits.writes_calls : habits.writes_calls_beside_text)) {
      text += (text.empty() ? "" : "\n") + written_calls(calls, first_index, form, trust);
      text.insert(0, thinking_before_calls(message.thinking()));
      calls.clear();
    }
    if (!calls.empty() && !text.empty() && !habits.writes_text_beside_calls)
      move_text_before(calls, std::exchange(text, {}), list);
    Json& written =
        list.emplace_back(message.role == Role::assistant
                              ? habits.assistant(text, message.thinking(), std::move(calls))
                              : Json{{"role", role_name(message.role)}, {"content", content_of(message, text)}});
    add_template_keys(message.template_keys, written);
    for (const MessagePart& part : message.parts) {
      const auto* result = std::get_if<ToolResult>(&part);
      if (result == nullptr) continue;
      written["tool_call_id"] = result->call_id;
      if (habits.wants_result_names && names.contains(result->call_id))
        written.emplace("name", names.at(result->call_id));
    }
  }
  variables["messages"] = std::move(list);
}

}  // namespace infer::chat
