#include "api/responses/responses.h"

#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "api/openai/answer_format.h"
#include "api/openai/messages.h"
#include "api/request_size.h"
#include "api/responses/items.h"
#include "api/responses/response_writer.h"
#include "api/settings.h"
#include "api/shared_keys.h"

namespace infer::api::responses {
namespace {

void refuse_logprobs(const Json& body) {
  const Json& included = list_in(body, "include");
  if (count_in(body, "top_logprobs") > 0U ||
      std::count(included.begin(), included.end(), "message.output_text.logprobs") > 0)
    throw Error("log-probabilities are not supported here; use /v1/chat/completions");
}

/// The response repeats these keys of its request. Each is given with the value that it has if it is absent.
Json repeated_keys(const Json& body, const ChatRequest& request) {
  const Json settings = by_name(request);
  Json keys = {{"instructions", nullptr},
               {"max_output_tokens", nullptr},
               {"metadata", Json::object()},
               {"parallel_tool_calls", true},
               {"previous_response_id", nullptr},
               {"reasoning", nullptr},
               {"store", true},
               {"text", {{"format", {{"type", "text"}}}}},
               {"tool_choice", "auto"},
               {"tools", Json::array()},
               {"truncation", "disabled"}};
  for (const auto& [key, value] : keys.items()) {
    if (!member(body, key).is_null()) value = body[key];
  }
  keys.update({{"temperature", settings["temperature"]}, {"top_p", settings["top_p"]}});
  return keys;
}

}  // namespace

DecodedRequest decode(const Json& body, const RequestContext& context) {
  std::unique_lock<std::mutex> turn;
  ChatRequest request = read_settings(body, context);
  refuse_keys(body, {"background", "conversation", "prompt"});
  refuse_logprobs(body);
  refuse_mostly_deep(body);
  request.max_tokens = count_in(body, "max_output_tokens").value_or(request.max_tokens);
  request.format =
      format_in({{"response_format", object_in(object_in(body, "text"), "format")}}).value_or(request.format);
  read_variables(body, member(object_in(body, "reasoning"), "effort"), request);
  request.continues = request.continues.value_or(false);

  ToolList tools(list_in(body, "tools"));
  std::vector<ChatMessage> history = read_input(body, context, tools, turn);
  std::vector<ChatMessage> messages = history;
  if (std::string instructions = text_in(body, "instructions"); !instructions.empty())
    messages.insert(messages.begin(), {Role::system, {Text{std::move(instructions)}}});
  if (messages.empty()) throw UsageError("the input is empty");
  refuse_large_arguments(messages);
  set_messages(std::move(messages), request);
  tools.give_to(body, request);

  ResponseWriter::Options options = {.streams = flag_in(body, "stream").value_or(false),
                                     .repeated = dump_json(repeated_keys(body, request)),
                                     .origins = tools.origins()};
  if (flag_in(body, "store").value_or(true)) options.keeping = {context.store, context.owner, std::move(history)};
  const bool streams = options.streams;
  const size_t bytes = options.repeated.size() + (options.keeping ? bytes_of(options.keeping->history) : 0);
  auto make = [options = std::move(options)](const Envelope& envelope, std::span<const PreparedRequest>) mutable {
    return std::make_unique<ResponseWriter>(std::move(options), envelope);
  };
  return {std::move(request), {}, streams, std::move(make), bytes, std::move(turn)};
}

Json token_count(const PreparedRequest& request) {
  return {{"object", "response.input_tokens"}, {"input_tokens", request.prompt().size()}};
}

}  // namespace infer::api::responses
