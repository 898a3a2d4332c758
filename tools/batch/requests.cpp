#include "tools/batch/requests.h"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "api/images.h"
#include "base/error.h"
#include "base/strings.h"
#include "tools/batch/optional_fields.h"
#include "tools/batch/python_literal.h"
#include "tools/batch/record_settings.h"
#include "tools/files/image_files.h"

namespace infer::cli {
namespace {

std::string text_field(const Json& fields, std::string_view name) {
  if (!member(fields, name).is_string()) throw Error("{} must be a text", name);
  return member(fields, name);
}

void check_openai_request(const Json& fields) {
  const Json& url = field(fields, "url");
  if (!url.is_null() && url != "/v1/chat/completions" && url != "/v1/completions") {
    throw Error("the url {} is not supported; use /v1/chat/completions or /v1/completions", dump_json(url));
  }
}

/// They go before the text of the last message from the user.
void add_images(const std::vector<MessagePart>& images, std::vector<ChatMessage>& messages) {
  if (images.empty()) return;
  const auto last = std::ranges::find(messages.rbegin(), messages.rend(), Role::user, &ChatMessage::role);
  if (last == messages.rend()) throw Error("an image needs a message from the user, and so the chat template");
  last->parts.insert(last->parts.begin(), images.begin(), images.end());
}

}  // namespace

PromptMaker::PromptMaker(const std::optional<std::string>& source, ImageField images) : images_(std::move(images)) {
  if (images_.name) fields_.images = {*images_.name};
  if (!source && !images_.name) fields_.images = {"image", "images"};
  if (!source) return;
  try {
    fields_.names = template_.emplace(*source, "prompt template").inputs();
    fields_.has_template = true;
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
  if (fields_.names.empty() && !images_.name)
    throw UsageError("the prompt template uses no field; name one as in '{{{{ text }}}}'");
  may_be_undefined_ = optional_fields(*source, fields_.names, Absent::undefined);
  may_be_none_ = optional_fields(*source, fields_.names, Absent::none);
  std::ranges::set_union(may_be_undefined_, may_be_none_, std::back_inserter(fields_.optional));
  if (images_.name && !fields_.has(field_name(*images_.name))) fields_.names.push_back(*images_.name);
}

PromptFields PromptMaker::fields_as_data() const {
  PromptFields fields = fields_;
  fields.images.clear();
  fields.has_settings = false;
  return fields;
}

std::vector<MessagePart> PromptMaker::images_of(const Record& record, const Model& model) const {
  std::vector<MessagePart> images;
  for (const std::string& name : fields_.images) {
    Json named = field(record.fields, name);
    if (named.is_null() && images_.name) throw Error("the record has no {} for its image", quote(name));
    const std::string cell = record.is_row && named.is_string() ? std::string(trimmed(named.get<std::string>())) : "";
    if (cell.starts_with('[') && cell.ends_with(']')) named = parse_json_or_python(cell, name);
    for (const Json& each : named) {  // a text iterates as itself
      if (!each.is_string()) throw Error("{} must be a path, a data: URL, or a list of those", name);
      const std::string path(trimmed(each.get_ref<const std::string&>()));
      if (path.empty()) continue;
      const std::filesystem::path folder = contains(path, "://") ? "" : images_.folder;
      images.emplace_back(api::is_data_url(path) ? api::image_of_url(path)
                                                 : read_image((folder / (path == "-" ? "./-" : path)).string(), model));
    }
  }
  return images;
}

std::string PromptMaker::render(const Json& fields, int64_t clock) const {
  Json variables = Json::object();
  for (const std::string& column : fields_.names) {
    variables[column] = field(fields, column);
    if (!variables[column].is_null()) continue;
    if (!fields_.is_optional(column)) throw Error("the record has no {} for the prompt template", quote(column));
    // A missing field is undefined and a null is none, unless the template is ready only for the other.
    const auto is_among = [&](const auto& names) { return std::ranges::count(names, column) > 0; };
    if (is_among(may_be_undefined_) && !(fields.contains(column) && is_among(may_be_none_))) variables.erase(column);
  }
  return template_->render(variables, {.now = clock}).text;
}

api::CompletionRequest PromptMaker::request_for(const Record& record, const Label& label, const Origin& origin,
                                                const api::RequestContext& context) const {
  if (!record.error.empty()) throw Error("{}", record.error);
  const bool is_request = label.form != Label::Form::plain;
  if (is_request) check_openai_request(record.fields);
  Json body = request_body(record, fields_);
  if (template_)
    body["prompt"] = render(is_request ? record.exact_fields()["body"] : record.exact_fields(), origin.clock);
  if (!is_request && !template_) refuse_unsupported_fields(record.fields);

  const bool has_prompt = !member(body, "prompt").is_null();
  if (has_prompt != member(body, "messages").is_null()) {
    throw Error("{}", !has_prompt ? "the record has neither prompt nor messages; --prompt-template can use other fields"
                                  : "the record has both prompt and messages; keep one");
  }
  const bool has_system = !member(body, "system").is_null();
  const bool is_chat = !has_prompt || has_system || (context.has_template && label.form != Label::Form::openai_text);
  const std::vector<MessagePart> images = images_of(record, context.model);
  if (has_prompt) {
    const std::string prompt = text_field(body, "prompt");
    if (trimmed(prompt).empty() && images.empty()) throw Error("the prompt is empty");
    if (is_chat) body["messages"] = Json::array({{{"role", "user"}, {"content", prompt}}});
  }
  ChatRequest defaults = context.defaults;
  defaults.sampling.seed = origin.seed + label.position;
  defaults.clock = origin.clock;
  if (has_system) defaults.messages.clear();
  api::CompletionRequest request = api::read_completion(body, is_chat, {context.model, defaults, context.adapters});
  if (has_system)
    request.chat.messages.insert(request.chat.messages.begin(), {Role::system, {Text{text_field(body, "system")}}});
  add_images(images, request.chat.messages);
  return request;
}

}  // namespace infer::cli
