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

/// With each key as field_name() has it. One that was spelled so already comes first, and so is found first.
Json with_plain_names(const Json& fields) {
  Json::object_t plain;
  plain.reserve(fields.size());
  for (const bool was_plain : {true, false}) {
    for (const auto& [key, value] : fields.get_ref<const Json::object_t&>()) {
      if (std::string name = field_name(key); (name == key) == was_plain) plain.emplace_back(std::move(name), value);
    }
  }
  return plain;
}

std::string text_field(const Json& fields, std::string_view name) {
  if (!member(fields, name).is_string()) throw Error("{} must be a text", name);
  return member(fields, name);
}

/// The server has these.
void refuse_in_batches(const Json& body) {
  refuse_unsupported(body);
  if (!member(body, "tools").empty()) throw Error("tools is not supported");
  if (!member(body, "logprobs").is_null() && member(body, "logprobs") != false)
    throw Error("logprobs is not supported");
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
  const Json& given = label.form == Label::Form::plain ? record.fields : openai_body(record.fields);
  Json body = with_plain_names(given);
  if (template_) {
    const std::string prompt = render(given, origin.clock);
    // The fields are data here: only the sampling settings that the template does not use count as settings.
    Json settings = Json::object();
    const Json known = by_name(generator.request);
    for (const auto& [name, value] : body.items()) {
      if ((known.contains(name) || name == "lora") && std::ranges::count(columns_, name, field_name) == 0)
        settings[name] = value;
    }
    body = std::move(settings);
    body["prompt"] = prompt;
  }
  refuse_in_batches(body);

  Request request = generator.request;
  request.sampling.seed = origin.seed + label.position;
  for (const auto& [name, value] : body.items()) set_by_name(request, name, value);
  if (const Json& choice = member(body, "lora"); !choice.is_null())
    request.adapter_scales = chosen_scales(generator.adapters, choice);

  if (const std::optional<AnswerRules> rules = rules_in(body)) request.constraint = generator.constraints->of(*rules);

  const bool has_prompt = !member(body, "prompt").is_null();
  if (has_prompt != member(body, "messages").is_null()) {
    throw Error("{}", !has_prompt ? "the record has neither prompt nor messages; --prompt-template can use other fields"
                                  : "the record has both prompt and messages; keep one");
  }
  const bool has_system = !member(body, "system").is_null();
  if (has_prompt) {
    const std::string prompt = text_field(body, "prompt");
    if (trimmed(prompt).empty()) throw Error("the prompt is empty");
    if (!has_system && (!generator.uses_template || label.form == Label::Form::openai_text)) {
      request.prompt = generator.model.tokenize(prompt);
      request.new_text = false;
      return request;
    }
    body["messages"] = Json::array({{{"role", "user"}, {"content", prompt}}});
  }
  Json messages = messages_in(body);
  if (has_system) messages.insert(messages.begin(), Json{{"role", "system"}, {"content", text_field(body, "system")}});
  generator.chat().stop_clock(origin.clock);
  request.prompt = generator.chat_prompt(std::move(messages), variables_in(body));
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
