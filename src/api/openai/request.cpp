#include "api/openai/request.h"

#include <nlohmann/json.hpp>

#include <set>

#include "api/fields.h"
#include "api/openai/answer_format.h"
#include "api/openai/messages.h"
#include "api/openai/unsupported_keys.h"
#include "api/request_size.h"
#include "api/settings.h"
#include "api/shared_keys.h"
#include "base/error.h"

namespace infer::api {
namespace {

/// Besides those that settings.cpp, answer_format.cpp and unsupported_keys.cpp know.
constexpr std::array kOwnKeys = {"n",
                                 "logprobs",
                                 "top_logprobs",
                                 "tools",
                                 "tool_choice",
                                 "parallel_tool_calls",
                                 "reasoning_effort",
                                 "reasoning_format",
                                 "chat_template_kwargs",
                                 "documents",
                                 "add_generation_prompt",
                                 "continue_final_message",
                                 "lora"};

size_t choices_in(const Json& body) {
  const Json& given = member(body, "n");
  if (!given.is_null() && !unquoted(given).is_number_unsigned()) throw UsageError("n must be a whole number from 1");
  return given.is_null() ? 1 : unquoted(given).get<size_t>();
}

const Json& function_of(const Json& tool) {
  const Json& name = member(member(tool, "function"), "name");
  if (member(tool, "type") != "function" || !name.is_string() || name == Json(""))
    throw UsageError(R"(a tool must have the type "function", and a function with a name)");
  return tool["function"];
}

std::string chosen_name(const Json& choice) {
  const Json& name = member(member(choice, "function"), "name");
  if (!name.is_string() || name == Json("")) throw UsageError("tool_choice must name a function");
  return name;
}

void read_tools(const Json& body, ChatRequest& request) {
  const Json& tools = list_in(body, "tools");
  const Json& choice = member(body, "tool_choice");
  if (!choice.is_null() && !choice.is_object() && choice != "auto" && choice != "required" && choice != "none")
    throw UsageError("tool_choice must be none, auto, required or a function");
  if (choice == "none") return;
  refuse_mostly_deep(tools);
  const Json& allowed = member(choice, "allowed_tools");
  const bool names_one = choice.is_object() && allowed.is_null();
  request.tool_choice = {.is_required = names_one || choice == "required" || member(allowed, "mode") == "required",
                         .only = names_one ? chosen_name(choice) : "",
                         .allows_several = !names_one && flag_in(body, "parallel_tool_calls").value_or(true)};
  std::set<std::string> allowed_names;
  for (const Json& each : member(allowed, "tools")) allowed_names.insert(chosen_name(each));
  for (const Json& tool : tools) {
    const Json& function = function_of(tool);
    if (!allowed.is_null() && !allowed_names.contains(function["name"])) continue;
    Tool read = read_function(function, "parameters");
    read.definition = dump_json(tool);
    add_tool(std::move(read), request);
  }
}

void refuse_keys_of_chat(const Json& body, const RequestContext& context, const ChatRequest& request) {
  if (!member(body, "tools").empty()) throw UsageError("tools need a chat, and this prompt is continued as a text");
  if (request.reasoning_budget && request.reasoning_budget != context.defaults.reasoning_budget)
    throw UsageError("a reasoning budget needs a chat, and this prompt is continued as a text");
}

}  // namespace

std::optional<size_t> logprobs_in(const Json& body, bool is_chat) {
  constexpr size_t kMost = 20;
  const Json wanted = unquoted(member(body, "logprobs"));
  // A chat has a switch and a count, and a text completion only the count. A batch's record may have either.
  const char* key = wanted.is_number() || (!is_chat && !wanted.is_boolean()) ? "logprobs" : "top_logprobs";
  const Json count = unquoted(member(body, key));
  const bool has_count = !member(body, key).is_null();
  if (key == std::string_view("logprobs") ? !has_count : flag_in(body, "logprobs") != true) {
    if (!member(body, "top_logprobs").is_null() && unquoted(body["top_logprobs"]) != 0)
      throw Error("top_logprobs needs logprobs to be true");
    return std::nullopt;
  }
  if (has_count && !(count.is_number_unsigned() && count <= kMost))
    throw UsageError("{} must be from 0 to {}", key, kMost);
  return has_count ? count.get<size_t>() : 0;
}

std::vector<Token> read_prompt(const Json& prompt, const Model& model) {
  if (prompt.is_string()) return model.tokenize(prompt.get_ref<const std::string&>());
  if (!is_token_list(prompt)) throw UsageError("a prompt must be a text, or a list of token ids");
  return prompt;
}

CompletionRequest read_options(const Json& body, bool is_chat, const RequestContext& context,
                               std::initializer_list<std::string_view> honoured) {
  ChatRequest request = read_settings(body, context, honoured);
  request.choices = choices_in(body);
  request.logprobs = logprobs_in(body, is_chat);
  if (!is_chat) refuse_keys_of_chat(body, context, request);

  const Json& reasoning_format = member(body, "reasoning_format");
  if (!reasoning_format.is_null() && reasoning_format != "auto" && reasoning_format != "deepseek" &&
      reasoning_format != "none")
    throw Error("reasoning_format is not supported, unless it is auto, deepseek or none");
  const ResponseOptions response = {
      .is_chat = is_chat,
      .streams = flag_in(body, "stream").value_or(false),
      .streams_usage = flag_in(member(body, "stream_options"), "include_usage").value_or(false),
      .has_logprobs = request.logprobs.has_value(),
      .keeps_thinking_in_content = reasoning_format == "none"};
  return {std::move(request), response};
}

CompletionRequest read_completion(const Json& body, bool is_chat, const RequestContext& context) {
  CompletionRequest request = read_options(body, is_chat, context);
  if (is_chat) {
    refuse_mostly_deep(member(body, "messages"));
    set_messages(read_messages(member(body, "messages")), request.chat);
    read_tools(body, request.chat);
    read_variables(body, member(body, "reasoning_effort"), request.chat);
  } else {
    set_prompt(read_prompt(member(body, "prompt"), context.model), request.chat);
  }
  return request;
}

bool is_setting(std::string_view key) {
  ChatRequest unused;
  return std::ranges::count(kOwnKeys, key) > 0 || set_by_name(unused, key, nullptr) || is_format_key(key) ||
         is_unsupported(key);
}

}  // namespace infer::api
