#include "api/anthropic/anthropic.h"

#include <nlohmann/json.hpp>

#include <map>

#include "api/anthropic/blocks.h"
#include "api/anthropic/message_writer.h"
#include "api/fields.h"
#include "api/request_size.h"
#include "api/settings.h"
#include "api/shared_keys.h"

namespace infer::api::anthropic {
namespace {

/// On this code, the SDK's tool runner goes on without a thread.
constexpr const char* kNoThreads = "thread_unsupported_request";

/// The protocol's default is no thinking, and its clients expect the text in the first block.
void read_thinking(const Json& body, ChatRequest& request) {
  const Json& thinking = object_in(body, "thinking");
  const std::string type = text_in(thinking, "type");
  const bool is_decided = type == "enabled" || type == "disabled";  // if not, the server's flags come first
  request.thinks = is_decided ? type == "enabled" : request.thinks.value_or(!thinking.is_null());
  if (const std::optional<size_t> budget = count_in(thinking, "budget_tokens")) request.reasoning_budget = budget;
}

/// False if no tool may be called.
bool read_tool_choice(const Json& body, ChatRequest& request) {
  const Json& choice = object_in(body, "tool_choice");
  const std::string type = choice.is_null() ? "auto" : text_in(choice, "type");
  if (type != "auto" && type != "any" && type != "tool" && type != "none")
    throw UsageError("the type of tool_choice must be auto, any, tool or none");
  request.tool_choice = {.is_required = type == "any" || type == "tool",
                         .only = type == "tool" ? name_in(choice, "name", "tool_choice") : "",
                         .allows_several = type != "tool" && flag_in(choice, "disable_parallel_tool_use") != true};
  return type != "none";
}

/// `output_format` is the older place.
void read_format(const Json& body, ChatRequest& request) {
  const Json& newer = object_in(object_in(body, "output_config"), "format");
  const Json& format = newer.is_null() ? object_in(body, "output_format") : newer;
  if (format.is_null()) return;
  if (text_in(format, "type") != "json_schema" || member(format, "schema").is_null())
    throw UsageError("the output's format must have the type json_schema, and a schema");
  request.format = {AnswerFormat::Kind::json_schema, dump_json(format["schema"])};
}

}  // namespace

DecodedRequest decode(const Json& body, const RequestContext& context) {
  ChatRequest request = read_settings(body, context);
  refuse_keys(body, {"container", "mcp_servers"});
  if (!member(body, "thread").is_null())
    throw Refusal{400, "threads are not supported; send the whole conversation", kNoThreads};
  set_by_name(request, "stop", list_in(body, "stop_sequences"));
  read_thinking(body, request);
  read_variables(body, member(object_in(body, "output_config"), "effort"), request);
  read_format(body, request);

  refuse_mostly_deep(body);
  Conversation conversation = read_conversation(body);
  set_messages(std::move(conversation.messages), request);
  if (read_tool_choice(body, request)) {
    for (Tool& tool : conversation.tools) add_tool(std::move(tool), request);
  }

  const MessageWriter::Options options = {.streams = flag_in(body, "stream").value_or(false),
                                          .shows_thinking = request.thinks != false,
                                          .max_tokens = request.max_tokens};
  const auto make = [options](const Envelope& envelope, std::span<const PreparedRequest> prepared) {
    return std::make_unique<MessageWriter>(options, envelope, prepared[0].prompt().size());
  };
  return {std::move(request), {}, options.streams, make};
}

Json token_count(const PreparedRequest& request) { return {{"input_tokens", request.prompt().size()}}; }

Json model_entry(const ModelCard& card) {
  const Json context = card.context == 0 ? Json() : Json(card.context);
  return {{"type", "model"},           {"id", card.name},
          {"display_name", card.name}, {"created_at", timestamp(card.modified)},
          {"lifecycle", "active"},     {"max_input_tokens", context},
          {"max_tokens", context}};
}

Json model_list(std::span<const ModelCard> cards) {
  Json list = Json::array();
  for (const ModelCard& card : cards) list.push_back(model_entry(card));
  return {{"data", std::move(list)},
          {"has_more", false},
          {"first_id", cards.empty() ? Json() : Json(cards.front().name)},
          {"last_id", cards.empty() ? Json() : Json(cards.back().name)}};
}

Json error(const Refusal& refusal) {
  static const std::map<int, const char*> kTypes = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"}, {413, "request_too_large"},
      {429, "rate_limit_error"},     {500, "api_error"},        {503, "api_error"}};
  const auto known = kTypes.find(refusal.status);
  // Claude Code compacts its conversation when it reads these words, and takes both numbers from them.
  const std::string message = refusal.overflow ? str("prompt is too long: {} tokens > {} maximum",
                                                     refusal.overflow->prompt, refusal.overflow->context - 1)
                                               : refusal.message;
  Json cause = {{"type", known == kTypes.end() ? "invalid_request_error" : known->second}, {"message", message}};
  if (!refusal.code.empty()) cause["details"] = {{"error_code", refusal.code}};
  return {{"type", "error"}, {"error", std::move(cause)}};
}

}  // namespace infer::api::anthropic
