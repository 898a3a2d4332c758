// From the bodies of Ollama's /api/chat and /api/generate to a ChatRequest.
#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "api/images.h"
#include "api/ollama/line_writer.h"
#include "api/ollama/ollama.h"
#include "api/openai/messages.h"
#include "api/openai/request.h"
#include "api/openai/unsupported_keys.h"
#include "api/request_size.h"
#include "api/settings.h"
#include "api/shared_keys.h"
#include "base/strings.h"

namespace infer::api::ollama {
namespace {

/// Those for loading a model, such as `num_ctx`, are the server's to choose.
void read_options(const Json& options, ChatRequest& request) {
  if (options.is_null()) return;
  refuse_unsupported(options);
  set_all_by_name(request, options);
  const Json& count = member(options, "num_predict");
  const bool has_no_limit = count.is_number() && count <= 0;
  request.max_tokens = has_no_limit ? SIZE_MAX : count_in(options, "num_predict").value_or(request.max_tokens);
}

void read_format(const Json& format, ChatRequest& request) {
  if (format.is_null() || format == Json("")) return;
  if (format != "json" && !format.is_object()) throw UsageError(R"(format must be "json" or a JSON Schema)");
  request.format = {AnswerFormat::Kind::json_schema, format.is_object() ? dump_json(format) : "{}"};
}

ChatRequest read_common(const Json& body, const RequestContext& context) {
  ChatRequest request = read_settings(body, context, {"suffix"});
  refuse_mostly_deep(body);
  read_options(object_in(body, "options"), request);
  read_format(member(body, "format"), request);
  request.logprobs = logprobs_in(body, true);
  const Json& think = member(body, "think");
  if (!think.is_null()) request.thinks = think.is_string() || flag_in(body, "think") == true;
  read_variables(body, think.is_string() ? think : Json(), request);
  return request;
}

/// As OpenAI's content, with the images of `owner` before the text.
Json with_images(const Json& owner, const Json& text) {
  Json parts = Json::array();
  for (const Json& image : list_in(owner, "images")) {
    if (!image.is_string()) throw UsageError("images must be a list of texts in base64");
    parts.push_back(image_part(str("{}{}", is_data_url(image.get_ref<const std::string&>()) ? "" : "data:;base64,",
                                   image.get_ref<const std::string&>())));
  }
  if (parts.empty()) return text;
  parts.push_back({{"type", "text"}, {"text", text}});
  return parts;
}

/// They are OpenAI's, but for a few keys.
std::vector<ChatMessage> read_chat_messages(Json messages) {
  for (Json& message : messages) {
    if (!message.is_object()) throw UsageError("a message must be an object");
    if (std::string tool = text_in(message, "tool_name"); !tool.empty()) message["name"] = std::move(tool);
    message["role"] = lower_case(name_in(message, "role", "a message"));
    if (member(message, "content").is_null()) message["content"] = "";
    message["content"] = with_images(message, message["content"]);
    for (const char* key : {"images", "tool_name"}) message.erase(key);
  }
  return read_messages(messages);
}

DecodedRequest with_writer(ChatRequest request, const Json& body, bool is_chat, const Model& model) {
  const LineWriter::Options options = {is_chat, flag_in(body, "stream").value_or(true), request.logprobs.has_value()};
  const auto make = [options, model](const Envelope& envelope, std::span<const PreparedRequest>) {
    return std::make_unique<LineWriter>(options, model, envelope.model);
  };
  return {std::move(request), {}, options.streams, make};
}

}  // namespace

DecodedRequest decode_chat(const Json& body, const RequestContext& context) {
  ChatRequest request = read_common(body, context);
  set_messages(read_chat_messages(list_in(body, "messages")), request);
  for (const Json& tool : list_in(body, "tools"))
    add_tool(read_function(member(tool, "function"), "parameters"), request);
  return with_writer(std::move(request), body, true, context.model);
}

DecodedRequest decode_generate(const Json& body, const RequestContext& context) {
  ChatRequest request = read_common(body, context);
  refuse_keys(body, {"template", "context"});
  std::string prompt = text_in(body, "prompt");
  const bool is_raw = flag_in(body, "raw") == true || !context.has_template;
  if (!list_in(body, "images").empty() && (is_raw || !text_in(body, "suffix").empty()))
    throw UsageError("images need the chat template, so they cannot go with raw or suffix");
  if (std::string suffix = text_in(body, "suffix"); !suffix.empty()) {
    set_infill({std::move(prompt), std::move(suffix)}, request);
  } else if (is_raw) {
    set_prompt(context.model.tokenize(prompt), request);
  } else {
    std::vector<ChatMessage> messages =
        read_messages(Json::array({{{"role", "user"}, {"content", with_images(body, prompt)}}}));
    if (std::string system = text_in(body, "system"); !system.empty())
      messages.insert(messages.begin(), {Role::system, {Text{std::move(system)}}});
    set_messages(std::move(messages), request);
  }
  return with_writer(std::move(request), body, false, context.model);
}

bool is_empty_request(const Json& body) {
  return body.is_object() && list_in(body, "messages").empty() && text_in(body, "prompt").empty() &&
         list_in(body, "images").empty() && text_in(body, "suffix").empty();
}

/// A duration is a number of seconds, or a text such as "0s".
bool asks_to_unload(const Json& body) {
  const Json& duration = member(body, "keep_alive");
  if (!duration.is_string()) return duration == 0;
  const auto& text = duration.get_ref<const std::string&>();
  return text.starts_with('0') && text.find_first_of("123456789") == kNowhere;
}

Json error(const Refusal& refusal) {
  if (!refusal.overflow) return {{"error", refusal.message}};
  return {{"error", "the input length exceeds the context length: " + refusal.message}};
}

}  // namespace infer::api::ollama
