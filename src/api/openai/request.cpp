#include "api/openai/request.h"

#include <nlohmann/json.hpp>

#include <set>

#include "api/openai/answer_format.h"
#include "api/openai/messages.h"
#include "api/openai/unsupported_keys.h"
#include "api/request_size.h"
#include "api/settings.h"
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

std::optional<bool> flag_in(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  if (value.is_null()) return std::nullopt;
  if (!unquoted(value).is_boolean()) throw UsageError("{} must be true or false", key);
  return unquoted(value).get<bool>();
}

size_t choices_in(const Json& body) {
  const Json& given = member(body, "n");
  if (!given.is_null() && !unquoted(given).is_number_unsigned()) throw UsageError("n must be a whole number from 1");
  return given.is_null() ? 1 : unquoted(given).get<size_t>();
}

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
  constexpr size_t kMostTools = 1024;
  const Json& tools = member(body, "tools");
  const Json& choice = member(body, "tool_choice");
  if (!tools.is_null() && !tools.is_array()) throw UsageError("tools must be a list");
  if (tools.size() > kMostTools) throw UsageError("there are more than {} tools", kMostTools);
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
    const Json& description = member(function, "description");
    const Json& parameters = member(function, "parameters");
    request.tools.push_back({function["name"], description.is_string() ? description : "",
                             parameters.is_null() ? "" : dump_json(parameters),
                             flag_in(function, "strict").value_or(false), dump_json(tool)});
  }
}

void read_variables(const Json& body, ChatRequest& request) {
  Json variables = member(body, "chat_template_kwargs");
  if (!variables.is_null() && !variables.is_object()) throw UsageError("chat_template_kwargs must be an object");
  if (const Json& thinks = member(variables, "enable_thinking"); !thinks.is_null())
    request.thinks = thinks.is_boolean() ? std::optional<bool>(thinks) : std::nullopt;
  if (const Json& effort = member(body, "reasoning_effort"); !effort.is_null()) {
    if (std::ranges::none_of(std::array{"none", "minimal", "low", "medium", "high", "xhigh", "max"},
                             [&](const char* known) { return effort == known; }))
      throw UsageError("reasoning_effort must be none, minimal, low, medium, high, xhigh or max");
    effort == "none" ? void(request.thinks = false) : void(variables["reasoning_effort"] = effort);
  }
  if (const Json& documents = member(body, "documents"); !documents.is_null()) variables["documents"] = documents;

  const auto flag = [&](const char* key) { return flag_in(body, key) ? flag_in(body, key) : flag_in(variables, key); };
  const std::optional<bool> adds_prompt = flag("add_generation_prompt");
  request.continues = flag("continue_final_message");
  if (adds_prompt == true && request.continues == true)
    throw UsageError("continue_final_message and add_generation_prompt cannot both be true");
  if (adds_prompt == true) request.continues = false;
  if (adds_prompt) variables["add_generation_prompt"] = *adds_prompt;
  refuse_mostly_deep(variables);
  if (!variables.is_null()) request.variables = dump_json(variables);
}

void read_conversation(const Json& body, ChatRequest& request) {
  refuse_mostly_deep(member(body, "messages"));
  std::vector<ChatMessage> messages = read_messages(member(body, "messages"));
  if (messages.empty()) throw UsageError("the list of messages is empty");
  if (messages[0].role == Role::system) request.messages.clear();
  std::ranges::move(messages, std::back_inserter(request.messages));
  read_tools(body, request);
  read_variables(body, request);
}

std::vector<Token> read_prompt(const Json& prompt, const Model& model) {
  if (prompt.is_string()) return model.tokenize(prompt.get_ref<const std::string&>());
  if (prompt.is_array() && prompt.size() == 1 && !prompt[0].is_number()) return read_prompt(prompt[0], model);
  const auto is_token = [](const Json& id) { return id.is_number_unsigned() && id <= INT32_MAX; };
  if (!prompt.is_array() || !std::all_of(prompt.begin(), prompt.end(), is_token))
    throw UsageError("prompt must be one text, or one list of token ids");
  return prompt;
}

void read_text_prompt(const Json& body, const RequestContext& context, ChatRequest& request) {
  if (!member(body, "tools").empty()) throw UsageError("tools need a chat, and this prompt is continued as a text");
  if (request.reasoning_budget && request.reasoning_budget != context.defaults.reasoning_budget)
    throw UsageError("a reasoning budget needs a chat, and this prompt is continued as a text");
  request.messages.clear();
  request.prompt = read_prompt(member(body, "prompt"), context.model);
}

}  // namespace

CompletionRequest read_completion(const Json& body, bool is_chat, const RequestContext& context) {
  if (!body.is_object()) throw UsageError("the body must be a JSON object");
  refuse_unsupported(body);
  ChatRequest request = context.defaults;
  set_all_by_name(request, body);
  request.choices = choices_in(body);
  request.logprobs = logprobs_in(body, is_chat);
  request.format = format_in(body).value_or(request.format);
  if (const Json& choice = member(body, "lora"); !choice.is_null())
    request.adapter_scales = chosen_scales(context.adapters, choice);
  is_chat ? read_conversation(body, request) : read_text_prompt(body, context, request);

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

bool is_setting(std::string_view key) {
  ChatRequest unused;
  return std::ranges::count(kOwnKeys, key) > 0 || set_by_name(unused, key, nullptr) || is_format_key(key) ||
         is_unsupported(key);
}

}  // namespace infer::api
