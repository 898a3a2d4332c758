#include "api/openai/response.h"

#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/overloaded.h"
#include "base/utf8.h"

namespace infer::api {
namespace {

Json described(Token token, float logprob, const Model& model) {
  const std::string_view piece = model.piece(token);
  return {{"token", piece}, {"logprob", logprob}, {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
}

std::string event_of(const Json& data) { return str("data: {}\n\n", dump_json(data)); }

}  // namespace

std::string_view finish_reason(Ending ending) {
  return ending == Ending::stop ? "stop" : ending == Ending::tool_calls ? "tool_calls" : "length";
}

ResponseWriter::ResponseWriter(Model model, const ResponseOptions& options, Envelope envelope,
                               const PreparedRequest& request)
    : model_(std::move(model)),
      options_(options),
      envelope_(std::move(envelope)),
      warnings_(request.warnings()),
      choices_(request.choices()),
      usage_{.prompt_tokens = request.prompt().size()} {}

/// Writes the tags around thinking that stays in the content.
void ResponseWriter::add_inline(Choice& choice, const ChatEvent::What& what) const {
  if (!options_.keeps_thinking_in_content || std::holds_alternative<NewToken>(what)) return;
  if (const auto* end = std::get_if<End>(&what); end != nullptr && end->ending == Ending::length) return;
  const bool is_thinking = std::holds_alternative<Thinking>(what);
  if (std::exchange(choice.has_open_thinking, is_thinking) != is_thinking)
    choice.text += is_thinking ? "<think>\n" : "\n</think>\n\n";
}

void ResponseWriter::add(const ChatEvent& event) {
  Choice& choice = choices_[event.choice];
  add_inline(choice, event.what);
  std::visit(Overloaded{[&](const Thinking& piece) {
                          (choice.has_open_thinking ? choice.text : choice.thinking) += piece.text;
                        },
                        [&](const Text& piece) { choice.text += piece.text; },
                        [&](const CallStart& start) {
                          choice.calls.push_back({choice.call_count++, {start.id, start.name}});
                        },
                        [&](const CallArguments& piece) {
                          if (choice.calls.empty()) choice.calls.push_back({choice.call_count - 1});
                          choice.calls.back().piece.arguments += piece.text;
                        },
                        [&](const NewToken& token) {
                          if (options_.has_logprobs && !token.is_end) choice.tokens.push_back(token);
                        },
                        [&](const End& end) {
                          choice.ending = end.ending;
                          usage_.answer_tokens += end.usage.answer_tokens;
                          if (event.choice == 0) usage_.cached_tokens = end.usage.cached_tokens;
                          is_finished_ = end.is_last;
                        }},
             event.what);
}

Json ResponseWriter::message_of(const Choice& choice, bool is_delta) {
  Json message = Json::object();
  if (!choice.has_begun) message["role"] = "assistant";
  if (!choice.has_begun || !choice.text.empty())
    message["content"] = choice.text.empty() && !choice.calls.empty() ? Json() : Json(choice.text);
  if (!choice.thinking.empty()) message["reasoning_content"] = choice.thinking;
  for (const auto& [index, piece] : choice.calls) {
    Json& call = message["tool_calls"].emplace_back(Json::object());
    if (is_delta) call["index"] = index;
    if (!piece.name.empty())
      call.update({{"id", piece.id}, {"type", "function"}, {"function", {{"name", piece.name}}}});
    call["function"]["arguments"] = piece.arguments;
  }
  return message;
}

Json ResponseWriter::logprobs_of(Choice& choice) const {
  if (!options_.has_logprobs) return nullptr;
  Json content = Json::array();
  Json lists = {{"tokens", content}, {"token_logprobs", content}, {"top_logprobs", content}, {"text_offset", content}};
  for (const NewToken& chosen : choice.tokens) {
    if (options_.is_chat) {
      Json& others = content.emplace_back(described(chosen.token, chosen.logprob, model_))["top_logprobs"] =
          Json::array();
      for (const auto [token, logprob] : chosen.likeliest) others.push_back(described(token, logprob, model_));
      continue;
    }
    const std::string_view piece = model_.piece(chosen.token);
    lists["tokens"].push_back(piece);
    lists["token_logprobs"].push_back(chosen.logprob);
    Json& others = lists["top_logprobs"].emplace_back(Json::object());
    for (const auto [token, logprob] : chosen.likeliest) others.emplace(utf8::repaired(model_.piece(token)), logprob);
    lists["text_offset"].push_back(choice.offset);
    choice.offset += std::ranges::count_if(piece, [](char byte) { return (byte & 0xc0) != 0x80; });
  }
  return options_.is_chat ? Json{{"content", std::move(content)}} : lists;
}

Json ResponseWriter::take_choice(size_t index, bool is_delta) {
  Choice& choice = choices_[index];
  Json written = {{"index", index}};
  options_.is_chat ? written[is_delta ? "delta" : "message"] = message_of(choice, is_delta)
                   : written["text"] = choice.text;
  written["logprobs"] = logprobs_of(choice);
  // In a stream the finish has a chunk of its own, as clients expect.
  const bool ends = choice.ending && !(is_delta && choice.has_news());
  written["finish_reason"] = ends ? Json(finish_reason(*std::exchange(choice.ending, std::nullopt))) : Json();
  choice.has_begun = true;
  choice.thinking.clear();
  choice.text.clear();
  choice.calls.clear();
  choice.tokens.clear();
  return written;
}

Json ResponseWriter::around(Json choices, bool is_chunk) {
  const char* chat_kind = is_chunk ? "chat.completion.chunk" : "chat.completion";
  Json completion = {{"id", str("{}-{}", options_.is_chat ? "chatcmpl" : "cmpl", envelope_.id)},
                     {"object", options_.is_chat ? chat_kind : "text_completion"},
                     {"created", envelope_.created},
                     {"model", envelope_.model},
                     {"choices", std::move(choices)}};
  if (!warnings_.empty()) completion["warnings"] = std::exchange(warnings_, {});
  return completion;
}

Json ResponseWriter::plain_usage() const {
  return {{"prompt_tokens", usage_.prompt_tokens},
          {"completion_tokens", usage_.answer_tokens},
          {"total_tokens", usage_.prompt_tokens + usage_.answer_tokens}};
}

Json ResponseWriter::detailed_usage() const {
  Json usage = plain_usage();
  usage["prompt_tokens_details"] = {{"cached_tokens", usage_.cached_tokens}};
  return usage;
}

std::string ResponseWriter::take_events() {
  std::string events;
  for (size_t index = 0; index < choices_.size(); ++index) {
    while (choices_[index].has_news() || choices_[index].ending)
      events += event_of(around(Json::array({take_choice(index, true)}), true));
  }
  if (!is_finished_) return events;
  if (options_.streams_usage) {
    Json last = around(Json::array(), true);
    last["usage"] = detailed_usage();
    events += event_of(last);
  }
  return events + "data: [DONE]\n\n";
}

Json ResponseWriter::whole() {
  Json choices = Json::array();
  for (size_t index = 0; index < choices_.size(); ++index) choices.push_back(take_choice(index, false));
  Json completion = around(std::move(choices), false);
  completion["usage"] = plain_usage();
  return completion;
}

Json error_body(int status, const std::string& message, const std::string& code) {
  const char* type = status == 429 ? "rate_limit_error" : status >= 500 ? "server_error" : "invalid_request_error";
  return {{"error",
           {{"message", message}, {"type", type}, {"param", nullptr}, {"code", code.empty() ? Json() : Json(code)}}}};
}

}  // namespace infer::api
