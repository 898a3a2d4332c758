#include "tools/openai.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "engine/chat.h"

namespace infer::cli {

std::string_view name_of(Finish finish) { return finish == Finish::stop ? "stop" : "length"; }

void refuse_unsupported(const Json& request) {
  const Json harmless = {{"n", 1}, {"best_of", 1}, {"echo", false}, {"suffix", ""}, {"functions", Json::array()}};
  for (const auto& [name, value] : harmless.items()) {
    if (!member(request, name).is_null() && member(request, name) != value) throw Error("{} is not supported", name);
  }
}

Json messages_in(const Json& body) {
  Json messages = checked_messages(member(body, "messages"));
  if (messages.empty()) throw UsageError("the list of messages is empty");
  for (Json& message : messages) {
    if (message.contains("tool_calls") && message["tool_calls"].empty()) message.erase("tool_calls");
    if (!message.contains("tool_calls")) continue;
    if (!message["tool_calls"].is_array()) throw UsageError("tool_calls must be a list");
    if (message.contains("reasoning_content") && message["content"] == Json(""))
      message["thinking"] = Json(message["reasoning_content"]);
    for (Json& call : message["tool_calls"]) {
      const Json& arguments = member(member(call, "function"), "arguments");
      if (!arguments.is_string()) continue;
      try {
        call["function"]["arguments"] =
            arguments == Json("") ? Json::object() : parse_json(arguments.get<std::string>(), "");
      } catch (const Error&) {  // the template gets the text, as a model once wrote it
      }
    }
  }
  return messages;
}

Json variables_in(const Json& body) {
  Json variables = member(body, "chat_template_kwargs");
  if (!variables.is_null() && !variables.is_object()) throw UsageError("chat_template_kwargs must be an object");
  if (const Json& effort = member(body, "reasoning_effort"); !effort.is_null()) {
    if (std::ranges::none_of(std::array{"none", "minimal", "low", "medium", "high", "xhigh"},
                             [&](const char* known) { return effort == known; }))
      throw UsageError("reasoning_effort must be none, minimal, low, medium, high or xhigh");
    effort == "none" ? variables[kThinkingSwitch] = false : variables["reasoning_effort"] = effort;
  }
  return variables;
}

Json usage_of(size_t prompt_tokens, size_t completion_tokens) {
  return {{"prompt_tokens", prompt_tokens},
          {"completion_tokens", completion_tokens},
          {"total_tokens", prompt_tokens + completion_tokens}};
}

Json Envelope::around(Json choices, bool is_chunk) const {
  const char* chat_kind = is_chunk ? "chat.completion.chunk" : "chat.completion";
  return {{"id", str("{}-{}", is_chat ? "chatcmpl" : "cmpl", id)},
          {"object", is_chat ? chat_kind : "text_completion"},
          {"created", created},
          {"model", model},
          {"choices", std::move(choices)}};
}

}  // namespace infer::cli
