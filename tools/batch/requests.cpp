#include "tools/batch/requests.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "engine/settings.h"
#include "tools/adapter_choice.h"
#include "tools/openai.h"

namespace infer::cli {
namespace {

/// Null if it is absent.
const Json& field(const Json& fields, std::string_view name) {
  static const Json kAbsent;
  if (!fields.is_object()) return kAbsent;
  if (const auto exact = fields.find(name); exact != fields.end()) return *exact;
  const std::string wanted = field_name(name);
  for (const auto& [key, value] : fields.get_ref<const Json::object_t&>()) {
    if (field_name(key) == wanted) return value;
  }
  return kAbsent;
}

std::string text_field(const Json& fields, std::string_view name) {
  if (!field(fields, name).is_string()) throw Error("{} must be a text", name);
  return field(fields, name);
}

/// The server has these.
void refuse_in_batches(const Json& body) {
  refuse_unsupported(body);
  if (!field(body, "tools").empty()) throw Error("tools is not supported");
  if (!field(body, "logprobs").is_null() && field(body, "logprobs") != false) throw Error("logprobs is not supported");
}

const Json& openai_body(const Json& fields) {
  const Json& url = field(fields, "url");
  if (!url.is_null() && url != "/v1/chat/completions" && url != "/v1/completions") {
    throw Error("the url {} is not supported; use /v1/chat/completions or /v1/completions", dump_json(url));
  }
  if (!field(fields, "body").is_object()) throw Error("the record has no body");
  return field(fields, "body");
}

}  // namespace

Label::Label(const Record& record, size_t place) : position(place), line(record.line), id(place + 1) {
  const Json& fields = record.fields;
  for (const char* name : {"custom_id", "id"}) {
    if (!field(fields, name).is_null()) id = field(fields, name);
  }
  if (fields.contains("custom_id") && (fields.contains("body") || fields.contains("url"))) {
    form = field(field(fields, "body"), "messages").is_null() ? Form::openai_text : Form::openai_chat;
    id = fields["custom_id"];
  } else if (fields.is_string()) {  // it could not be parsed
    const auto mentions = [&](const char* key) {
      return fields.get_ref<const std::string&>().find(key) != std::string::npos;
    };
    if (mentions(R"("custom_id")") && (mentions(R"("body")") || mentions(R"("url")"))) {
      form = Form::openai_chat;
      id = nullptr;
    }
  }
}

PromptMaker::PromptMaker(const std::optional<std::string>& source) {
  if (!source) return;
  try {
    columns_ = template_.emplace(*source, "prompt template").inputs();
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
  if (columns_.empty()) throw UsageError("the prompt template uses no field; name one as in '{{{{ text }}}}'");
}

std::string PromptMaker::render(const Json& fields, int64_t clock) const {
  Json variables = Json::object();
  for (const std::string& column : columns_) {
    variables[column] = field(fields, column);
    if (variables[column].is_null()) throw Error("the record has no {} for the prompt template", quote(column));
  }
  return template_->render(variables, {.now = clock}).text;
}

Request PromptMaker::request_for(const Record& record, const Label& label, const Origin& origin,
                                 Generator& generator) const {
  if (!record.error.empty()) throw Error("{}", record.error);
  Json body = label.form == Label::Form::plain ? record.fields : openai_body(record.fields);
  if (template_) {
    const std::string prompt = render(body, origin.clock);
    // The fields are data here: only the sampling settings that the template does not use count as settings.
    Json settings = Json::object();
    const Json known = by_name(generator.request);
    for (const auto& [name, value] : body.items()) {
      const auto is_it = [wanted = field_name(name)](const std::string& column) {
        return field_name(column) == wanted;
      };
      if ((known.contains(name) || field_name(name) == "lora") && std::ranges::none_of(columns_, is_it))
        settings[field_name(name)] = value;
    }
    body = std::move(settings);
    body["prompt"] = prompt;
  }
  refuse_in_batches(body);

  Request request = generator.request;
  request.sampling.seed = origin.seed + label.position;
  for (const auto& [name, value] : body.items()) set_by_name(request, field_name(name), value);
  if (const Json& choice = field(body, "lora"); !choice.is_null())
    request.adapter_scales = chosen_scales(generator.adapters, choice);

  if (const std::optional<AnswerRules> rules = rules_in(body)) request.constraint = generator.constraints->of(*rules);

  Json messages = field(body, "messages");
  if (messages.is_null() == field(body, "prompt").is_null()) {
    throw Error("{}", messages.is_null()
                          ? "the record has neither prompt nor messages; --prompt-template can use other fields"
                          : "the record has both prompt and messages; keep one");
  }
  const bool has_system = !field(body, "system").is_null();
  if (messages.is_null()) {
    const std::string prompt = text_field(body, "prompt");
    if (trimmed(prompt).empty()) throw Error("the prompt is empty");
    if (!has_system && (!generator.uses_template || label.form == Label::Form::openai_text)) {
      request.prompt = generator.model.tokenize(prompt);
      request.new_text = false;
      return request;
    }
    messages = Json::array({{{"role", "user"}, {"content", prompt}}});
  }
  messages = checked_messages(messages);
  if (messages.empty()) throw Error("the list of messages is empty");
  if (has_system) messages.insert(messages.begin(), Json{{"role", "system"}, {"content", text_field(body, "system")}});
  const Json& variables = field(body, "chat_template_kwargs");
  if (!variables.is_null() && !variables.is_object()) throw Error("chat_template_kwargs must be an object");
  generator.chat().stop_clock(origin.clock);
  request.prompt = generator.chat_prompt(std::move(messages), variables);
  request.new_text = true;
  return request;
}

namespace {

std::string openai_line(const Label& label, Json response, Json error) {
  return dump_json({{"id", str("batch_req_{}", label.position + 1)},
                    {"custom_id", label.id},
                    {"response", std::move(response)},
                    {"error", std::move(error)}});
}

}  // namespace

std::string result_line(const Label& label, const Result& result, const Origin& origin, const std::string& model) {
  const Json usage = usage_of(result.prompt_tokens, result.completion_tokens);
  if (label.form == Label::Form::plain) {
    return dump_json({{"id", label.id},
                      {"text", result.text},
                      {"finish_reason", name_of(result.finish)},
                      {"usage", usage},
                      {"seed", result.seed}});
  }
  const bool is_chat = label.form == Label::Form::openai_chat;
  Json choice = {{"index", 0}};
  choice[is_chat ? "message" : "text"] =
      is_chat ? Json{{"role", "assistant"}, {"content", result.text}} : Json(result.text);
  choice["logprobs"] = nullptr;
  choice["finish_reason"] = name_of(result.finish);
  Json body = Envelope{is_chat, std::to_string(label.position + 1), origin.time, model}.around(Json::array({choice}));
  body["usage"] = usage;
  return openai_line(label, {{"status_code", 200}, {"request_id", str("req_{}", label.position + 1)}, {"body", body}},
                     nullptr);
}

std::string error_line(const Label& label, std::string_view error) {
  const std::string message = str("line {}: {}", label.line, error);
  if (label.form == Label::Form::plain) return dump_json({{"id", label.id}, {"error", message}, {"line", label.line}});
  return openai_line(label, nullptr, {{"code", "invalid_request"}, {"message", message}, {"line", label.line}});
}

const Json& id_in(const Json& line) { return field(line, line.contains("custom_id") ? "custom_id" : "id"); }

bool is_error(const Json& line) { return !field(line, "error").is_null(); }

}  // namespace infer::cli
