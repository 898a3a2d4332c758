#include "api/responses/response_writer.h"

#include <nlohmann/json.hpp>

#include "api/openai/openai.h"
#include "api/responses/items.h"

namespace infer::api::responses {

ResponseWriter::ResponseWriter(Options options, Envelope envelope)
    : options_(std::move(options)), envelope_(std::move(envelope)), id_("resp_" + envelope_.id) {
  if (!options_.streams) return;
  const Json begun = {{"response", response_of("in_progress")}};
  send("response.created", begun);
  send("response.in_progress", begun);
}

void ResponseWriter::send(const std::string& type, const Json& fields) {
  if (!options_.streams) return;
  Json event = {{"type", type}, {"sequence_number", events_++}};
  event.update(fields);
  stream_ += typed_event(event);
}

void ResponseWriter::send_about(const Part& part, const std::string& type, const Json& fields) {
  Json event = {{"item_id", id_of(parts().size() - 1)}, {"output_index", parts().size() - 1}};
  if (part.kind != Part::Kind::call) event["content_index"] = 0;
  event.update(fields);
  send("response." + type, event);
}

bool ResponseWriter::is_custom(const Part& part) const {
  const auto origin = options_.origins.find(part.call.name);
  return origin != options_.origins.end() && origin->second.is_custom;
}

std::string ResponseWriter::id_of(size_t index) const {
  const Part& part = parts()[index];
  const char* of_call = is_custom(part) ? "ctc" : "fc";
  return ResponseStore::item_id(part.kind == Part::Kind::thinking ? "rs"
                                : part.kind == Part::Kind::text   ? "msg"
                                                                  : of_call,
                                id_, index);
}

Json ResponseWriter::content_of(const Part& part) {
  if (part.kind == Part::Kind::thinking) return {{"type", "reasoning_text"}, {"text", part.text}};
  return {{"type", "output_text"}, {"text", part.text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
}

Json ResponseWriter::item_of(size_t index, bool is_done) const {
  const Part& part = parts()[index];
  const bool is_cut_off = index + 1 == parts().size() && ending() && ending()->ending == Ending::length;
  Json item = {{"id", id_of(index)}, {"status", !is_done ? "in_progress" : is_cut_off ? "incomplete" : "completed"}};
  if (part.kind != Part::Kind::call) {
    item.update(part.kind == Part::Kind::text ? Json{{"type", "message"}, {"role", "assistant"}}
                                              : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    item["content"] = is_done ? Json::array({content_of(part)}) : Json::array();
    return item;
  }
  item.update({{"type", "function_call"}, {"call_id", part.call.id}, {"name", part.call.name}});
  if (const auto origin = options_.origins.find(part.call.name); origin != options_.origins.end()) {
    item["name"] = origin->second.name;
    if (!origin->second.name_space.empty()) item["namespace"] = origin->second.name_space;
  }
  if (is_custom(part)) {
    const Json input = arguments_of(part)["input"];
    item.update({{"type", "custom_tool_call"}, {"input", input.is_string() ? input : ""}});
  } else {
    item["arguments"] = part.text;
  }
  return item;
}

Json ResponseWriter::response_of(const char* status) const {
  Json response = {{"id", id_},        {"object", "response"},          {"created_at", envelope_.created},
                   {"status", status}, {"model", envelope_.model},      {"output", Json::array()},
                   {"error", nullptr}, {"incomplete_details", nullptr}, {"usage", nullptr}};
  response.update(parse_json(options_.repeated, "the request"));
  return response;
}

void ResponseWriter::begin_part(const Part& part) {
  send("response.output_item.added",
       {{"output_index", parts().size() - 1}, {"item", item_of(parts().size() - 1, false)}});
  if (part.kind != Part::Kind::call) send_about(part, "content_part.added", {{"part", content_of(part)}});
}

void ResponseWriter::extend_part(const Part& part, const std::string& piece) {
  if (part.kind == Part::Kind::thinking) {
    send_about(part, "reasoning_text.delta", {{"delta", piece}});
  } else if (part.kind == Part::Kind::text) {
    send_about(part, "output_text.delta", {{"delta", piece}, {"logprobs", Json::array()}});
  } else if (!is_custom(part)) {
    send_about(part, "function_call_arguments.delta", {{"delta", piece}});
  }
}

void ResponseWriter::end_part(const Part& part) {
  const Json item = item_of(parts().size() - 1, true);
  if (part.kind == Part::Kind::thinking) {
    send_about(part, "reasoning_text.done", {{"text", part.text}});
  } else if (part.kind == Part::Kind::text) {
    send_about(part, "output_text.done", {{"text", part.text}, {"logprobs", Json::array()}});
  } else if (is_custom(part)) {
    send_about(part, "custom_tool_call_input.delta", {{"delta", item["input"]}});
    send_about(part, "custom_tool_call_input.done", {{"input", item["input"]}});
  } else {
    send_about(part, "function_call_arguments.done", {{"name", item["name"]}, {"arguments", part.text}});
  }
  if (part.kind != Part::Kind::call) send_about(part, "content_part.done", {{"part", content_of(part)}});
  send("response.output_item.done", {{"output_index", parts().size() - 1}, {"item", item}});
}

/// It is stored before the client hears of its end, and can refer to it.
void ResponseWriter::finish(const End& /*end*/) {
  const Json response = whole();
  if (std::optional<Keeping>& keeping = options_.keeping) {
    ResponseStore::Entry entry = {dump_json(response), {}, std::move(keeping->history)};
    for (const Json& item : response["output"]) {
      entry.items.push_back(dump_json(item));
      append_item(item, entry.conversation);
    }
    keeping->store->keep(keeping->owner, id_, std::move(entry));
  }
  send("response." + response["status"].get<std::string>(), {{"response", response}});
}

std::string ResponseWriter::take_stream() { return std::exchange(stream_, {}); }

/// A comment would not do: Codex times the gaps between events.
std::string ResponseWriter::keep_alive() {
  send("response.in_progress", {{"response", response_of("in_progress")}});
  return take_stream();
}

/// The specification has the fields of an `error` event at its top, and OpenAI's SDK looks for them under `error`.
std::string ResponseWriter::failure(const Refusal& refusal) {
  const std::string code = !refusal.code.empty()  ? refusal.code
                           : refusal.status < 500 ? "invalid_prompt"
                                                  : "server_error";
  const Json cause = {{"code", code}, {"message", refusal.message}};
  Json event = openai::error(refusal);
  event.update(cause);
  send("error", event);
  Json response = response_of("failed");
  response["error"] = cause;
  send("response.failed", {{"response", response}});
  return take_stream();
}

Json ResponseWriter::whole() {
  const bool is_cut_off = ending()->ending == Ending::length;
  Json response = response_of(is_cut_off ? "incomplete" : "completed");
  if (is_cut_off) response["incomplete_details"] = {{"reason", "max_output_tokens"}};
  for (size_t index = 0; index < parts().size(); ++index) response["output"].push_back(item_of(index, true));
  const ChatUsage& usage = ending()->usage;
  response["usage"] = {{"input_tokens", usage.prompt_tokens},
                       {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
                       {"output_tokens", usage.answer_tokens},
                       {"output_tokens_details", {{"reasoning_tokens", usage.thinking_tokens}}},
                       {"total_tokens", usage.prompt_tokens + usage.answer_tokens}};
  return response;
}

}  // namespace infer::api::responses
