#include "api/shared_keys.h"

#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "api/openai/answer_format.h"
#include "api/openai/unsupported_keys.h"
#include "api/request_size.h"
#include "api/settings.h"

namespace infer::api {

ChatRequest read_settings(const Json& body, const RequestContext& context,
                          std::initializer_list<std::string_view> honoured) {
  if (!body.is_object()) throw UsageError("the body must be a JSON object");
  refuse_unsupported(body, honoured);
  ChatRequest request = context.defaults;
  set_all_by_name(request, body);
  request.format = format_in(body).value_or(request.format);
  if (const Json& choice = member(body, "lora"); !choice.is_null())
    request.adapter_scales = chosen_scales(context.adapters, choice);
  return request;
}

void read_variables(const Json& body, const Json& effort, ChatRequest& request) {
  Json variables = object_in(body, "chat_template_kwargs");
  if (const Json& thinks = member(variables, "enable_thinking"); !thinks.is_null())
    request.thinks = thinks.is_boolean() ? std::optional<bool>(thinks) : std::nullopt;
  if (!effort.is_null()) {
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

void set_messages(std::vector<ChatMessage> messages, ChatRequest& request) {
  if (messages.empty()) throw UsageError("the list of messages is empty");
  if (messages[0].role == Role::system) request.messages.clear();
  std::ranges::move(messages, std::back_inserter(request.messages));
}

void set_prompt(std::vector<Token> prompt, ChatRequest& request) {
  request.messages.clear();
  request.prompt = std::move(prompt);
}

void set_infill(Infill infill, ChatRequest& request) {
  request.messages.clear();
  request.infill = std::move(infill);
}

Tool read_function(const Json& function, std::string_view schema_key) {
  const Json& description = member(function, "description");
  const Json& schema = member(function, schema_key);
  return {name_in(function, "name", "a tool"), description.is_string() ? description : "",
          schema.is_null() ? "" : dump_json(schema), flag_in(function, "strict").value_or(false)};
}

void add_tool(Tool tool, ChatRequest& request) {
  constexpr size_t kMostTools = 1024;
  if (request.tools.size() == kMostTools) throw UsageError("there are more than {} tools", kMostTools);
  request.tools.push_back(std::move(tool));
}

std::string unseen_part(std::string_view type) {
  return str("[A part of the type {} is left out here, since you can read only text.]", quote(type));
}

}  // namespace infer::api
