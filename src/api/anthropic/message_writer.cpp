#include "api/anthropic/message_writer.h"

#include <nlohmann/json.hpp>

#include "api/anthropic/anthropic.h"

namespace infer::api::anthropic {
namespace {

/// Clients drop thinking that has none. It is never checked.
constexpr const char* kSignature = "unsigned";

/// The three counts of the input add up to the prompt.
Json usage_of(const ChatUsage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.answer_tokens},
          {"output_tokens_details", {{"thinking_tokens", usage.thinking_tokens}}}};
}

}  // namespace

MessageWriter::MessageWriter(const Options& options, Envelope envelope, size_t prompt_tokens)
    : options_(options), envelope_(std::move(envelope)) {
  send({{"type", "message_start"}, {"message", message_of({.prompt_tokens = prompt_tokens})}});
}

void MessageWriter::add(const ChatEvent& event) {
  if (options_.shows_thinking || !std::holds_alternative<Thinking>(event.what)) PartWriter::add(event);
}

void MessageWriter::send(const Json& event) {
  if (options_.streams) stream_ += typed_event(event);
}

void MessageWriter::send_delta(const Json& delta) {
  send({{"type", "content_block_delta"}, {"index", parts().size() - 1}, {"delta", delta}});
}

Json MessageWriter::block_of(const Part& part, bool is_whole) {
  if (part.kind == Part::Kind::text) return {{"type", "text"}, {"text", part.text}};
  if (part.kind == Part::Kind::thinking)
    return {{"type", "thinking"}, {"thinking", part.text}, {"signature", is_whole ? kSignature : ""}};
  return {{"type", "tool_use"}, {"id", part.call.id}, {"name", part.call.name}, {"input", arguments_of(part)}};
}

Json MessageWriter::message_of(const ChatUsage& usage) const {
  return {{"id", "msg_" + envelope_.id}, {"type", "message"},        {"role", "assistant"},
          {"model", envelope_.model},    {"content", Json::array()}, {"stop_reason", nullptr},
          {"stop_sequence", nullptr},    {"usage", usage_of(usage)}};
}

Json MessageWriter::reason_for(const End& end) const {
  const bool is_at_string = end.ending == Ending::stop && !end.stop_string.empty();
  const char* reason = is_at_string                                     ? "stop_sequence"
                       : end.ending == Ending::stop                     ? "end_turn"
                       : end.ending == Ending::tool_calls               ? "tool_use"
                       : end.usage.answer_tokens >= options_.max_tokens ? "max_tokens"
                                                                        : "model_context_window_exceeded";
  return {{"stop_reason", reason}, {"stop_sequence", is_at_string ? Json(end.stop_string) : Json()}};
}

void MessageWriter::begin_part(const Part& part) {
  send({{"type", "content_block_start"}, {"index", parts().size() - 1}, {"content_block", block_of(part, false)}});
}

void MessageWriter::extend_part(const Part& part, const std::string& piece) {
  switch (part.kind) {
    case Part::Kind::thinking: return send_delta({{"type", "thinking_delta"}, {"thinking", piece}});
    case Part::Kind::text: return send_delta({{"type", "text_delta"}, {"text", piece}});
    case Part::Kind::call: return send_delta({{"type", "input_json_delta"}, {"partial_json", piece}});
  }
}

void MessageWriter::end_part(const Part& part) {
  if (part.kind == Part::Kind::thinking) send_delta({{"type", "signature_delta"}, {"signature", kSignature}});
  send({{"type", "content_block_stop"}, {"index", parts().size() - 1}});
}

void MessageWriter::finish(const End& end) {
  send({{"type", "message_delta"}, {"delta", reason_for(end)}, {"usage", usage_of(end.usage)}});
  send({{"type", "message_stop"}});
}

std::string MessageWriter::take_stream() { return std::exchange(stream_, {}); }

std::string MessageWriter::keep_alive() { return take_stream() + typed_event({{"type", "ping"}}); }

std::string MessageWriter::failure(const Refusal& refusal) { return take_stream() + typed_event(error(refusal)); }

Json MessageWriter::whole() {
  Json message = message_of(ending()->usage);
  for (const Part& part : parts()) message["content"].push_back(block_of(part, true));
  message.update(reason_for(*ending()));
  return message;
}

}  // namespace infer::api::anthropic
