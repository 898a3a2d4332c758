#include "tools/batch/record_settings.h"

#include "api/openai/request.h"
#include "api/openai/unsupported_keys.h"
#include "base/error.h"
#include "base/strings.h"
#include "tools/batch/python_literal.h"

namespace infer::cli {
namespace {

constexpr std::string_view kSettingsKey = "settings";
/// Of a column such as `settings.seed`, which is how pandas flattens an object.
constexpr std::string_view kSettingsPrefix = "settings.";
constexpr std::string_view kIfData = "if it is data, rename it or add --prompt-template '{{ prompt }}'";

bool names_setting(const std::string& name) { return name == "system" || api::is_setting(name); }

std::string_view without_settings_prefix(std::string_view name) {
  return name.substr(name.starts_with(kSettingsPrefix) ? kSettingsPrefix.size() : 0);
}

bool holds_settings(std::string_view name) { return name == kSettingsKey || name.starts_with(kSettingsPrefix); }

/// Spreadsheets and people also write TRUE, 0,7 and .7. The comma of 1,000 could mean two things, so it stays.
std::string in_json_spelling(std::string_view cell) {
  std::string text(cell);
  if (std::string lower = lower_case(cell); lower == "true" || lower == "false") return lower;
  if (text.find_first_not_of("-.,0123456789") != std::string::npos) return text;
  const size_t comma = text.find(',');
  if (comma != std::string::npos && (text.size() != comma + 4 || text.starts_with("0,"))) text[comma] = '.';
  return text.starts_with('.') ? "0" + text : text;
}

/// What a table's cell spells. A text that a setting cannot take is refused later, as in a JSON record.
Json value_of_cell(std::string_view name, const std::string& cell) {
  name = without_settings_prefix(name);
  const std::string_view text = trimmed(cell);
  if (name == "system" || name == "grammar") return cell;
  const bool has_bracket = text.starts_with('[') || text.starts_with('{');
  if ((name == "lora" && !has_bracket) || name == "reasoning_effort") return text;
  if (name == "stop") {
    const bool is_list = text == "[]" || text.starts_with("[\"") || text.starts_with("['") ||
                         (text.starts_with("('") && text.ends_with(')') && text.find("',") != kNowhere);
    return is_list ? parse_json_or_python(text, name) : Json(cell);
  }
  if (name == kSettingsKey || name == "messages") return parse_json_or_python(text, name);
  try {
    Json value = has_bracket ? parse_json_or_python(text, name) : parse_json(in_json_spelling(text), name);
    return value.is_string() ? Json(cell) : value;
  } catch (const Error&) {
    return cell;
  }
}

/// With each key as field_name() has it. One that was spelled so already comes first, and so is found first.
Json::object_t with_plain_names(const Json& fields) {
  Json::object_t plain;
  plain.reserve(fields.size());
  for (const bool was_plain : {true, false}) {
    for (const auto& [key, value] : fields.get_ref<const Json::object_t&>()) {
      if (std::string name = field_name(key); (name == key) == was_plain) plain.emplace_back(std::move(name), value);
    }
  }
  return plain;
}

/// Nothing here can be data, so an unknown key is a mistake.
void add_settings(const Json& given, Json& settings) {
  if (!given.is_object()) throw Error(R"(settings must be an object, such as {{"max_tokens": 50}})");
  for (const auto& [name, value] : with_plain_names(given)) {
    if (!names_setting(name)) throw Error("there is no setting {}", quote(name));
    if (!value.is_null()) settings[name] = value;
  }
}

}  // namespace

bool is_taken_as_setting(const std::string& name, const PromptFields& prompt, bool is_request) {
  if (prompt.has(name) || !prompt.has_settings) return false;
  return holds_settings(name) || ((!prompt.has_template || is_request) && names_setting(name));
}

Json request_body(const Record& record, const PromptFields& prompt) {
  const bool is_request = is_openai_request(record.fields);
  if (is_request && !member(record.fields, "body").is_object()) throw Error("the record has no body");
  Json::object_t body;
  Json settings = Json::object();
  for (auto& [name, value] : with_plain_names(is_request ? record.fields["body"] : record.fields)) {
    if (value.is_null() || (prompt.has_template && (prompt.has(name) || name == "messages"))) continue;
    if (std::ranges::count(prompt.images, name, field_name) > 0) continue;
    if (record.is_row && !prompt.has(name)) value = value_of_cell(name, value.get<std::string>());
    if (holds_settings(name)) {
      add_settings(name == kSettingsKey ? value : Json{{name.substr(kSettingsPrefix.size()), value}}, settings);
    } else if (!prompt.has_template || is_request) {
      body.emplace_back(name, std::move(value));
    }
  }
  for (const auto& [name, value] : settings.items()) body[name] = value;
  return body;
}

void refuse_unsupported_fields(const Json& fields) {
  const Json body = with_plain_names(fields);
  try {
    api::refuse_unsupported(body);
  } catch (const Error& error) {
    throw Error("{}; {}", error.what(), kIfData);
  }
}

void refuse_unsupported_columns(std::string_view table, const std::vector<std::string>& names,
                                const PromptFields& prompt) {
  for (const std::string& name : names) {
    if (!is_taken_as_setting(name, prompt) || !api::is_unsupported(without_settings_prefix(name))) continue;
    throw Error("the column {} of {} names a setting that is not supported; {}", quote(name), table,
                holds_settings(name) ? "remove it" : kIfData);
  }
}

std::vector<std::string> SettingNotes::settings_among(const std::vector<std::string>& names) {
  std::vector<std::string> taken;
  std::vector<std::string> data;
  for (const std::string& name : names) {
    if (!seen_.insert(name).second || api::is_unsupported(name)) continue;
    if (is_taken_as_setting(name, prompt_)) {
      taken.push_back(name);
    } else if (prompt_.has_settings && prompt_.has_template && !prompt_.has(name) && names_setting(name)) {
      data.push_back(name);
    } else if (prompt_.has_settings && prompt_.images.empty() && (name == "image" || name == "images")) {
      note_(str("taken as data: {0}; to show it to the model, add --image-field {0}", name));
    }
  }
  if (!taken.empty()) {
    note_(str("taken as settings: {}{}", printable(join(taken, ", ")),
              prompt_.has_template ? "" : "; with --prompt-template '{{ prompt }}', fields are only data"));
  }
  if (!data.empty())
    note_(str("taken as data: {}; with a prompt template, settings go under `settings`", join(data, ", ")));
  return taken;
}

void SettingNotes::look_at(const Record& record) {
  constexpr size_t kMostNames = 4096;  // keeps the memory flat where each record has keys of its own
  if (!record.fields.is_object() || is_openai_request(record.fields)) return;
  std::vector<std::string> names;
  for (const auto& [key, value] : record.fields.get_ref<const Json::object_t&>()) {
    if (!value.is_null() && seen_.size() + names.size() < kMostNames) names.push_back(field_name(key));
  }
  settings_among(names);
}

}  // namespace infer::cli
