#include "tools/quantize/calibration_records.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/strings.h"
#include "tools/batch/json_records.h"
#include "tools/batch/python_literal.h"
#include "tools/batch/table_header.h"

namespace infer::cli {
namespace {

constexpr size_t kMostRecords = 8192;

// In each list, the first name that a record has counts. Those after our own are ShareGPT's, Alpaca's and TRL's.
using Names = std::span<const std::string_view>;
constexpr std::string_view kMessagesNames[] = {"messages", "conversations", "conversation"};
constexpr std::string_view kPromptNames[] = {"prompt", "instruction", "question"};
constexpr std::string_view kTextNames[] = {"text", "content"};
constexpr std::string_view kAnswerNames[] = {"completion", "response", "output", "answer"};
constexpr std::string_view kSystemNames[] = {"system", "system_prompt"};
constexpr std::string_view kContextNames[] = {"input", "context"};
constexpr std::string_view kTemplateNames[] = {"tools", "chat_template_kwargs", "reasoning_effort"};

bool is_filled(const Json& value) {
  return value.is_string() ? !trimmed(value.get_ref<const std::string&>()).empty() : !value.empty();
}

/// Null if none is filled.
Json first_filled(const Json& fields, Names names) {
  for (const std::string_view name : names) {
    if (is_filled(field(fields, name))) return field(fields, name);
  }
  return {};
}

/// A table's cell, or a data set that was made from one, spells a list as a text.
Json parsed(const Json& value, std::string_view name) {
  if (!value.is_string()) return value;
  const std::string_view text = trimmed(value.get_ref<const std::string&>());
  return text.starts_with('[') || text.starts_with('{') ? parse_json_or_python(text, name) : value;
}

void make_plain(Json& message) {
  if (!message.is_object()) return;
  if (message.contains("from") && !message.contains("role")) {
    const Json from = message["from"];
    message = {{"role", from == "human" ? "user" : from == "gpt" ? "assistant" : from}, {"content", message["value"]}};
  }
  if (!member(message, "content").is_array()) return;
  std::erase_if(message["content"].get_ref<Json::array_t&>(),
                [](const Json& part) { return contains(dump_json(member(part, "type")), "image"); });
  if (message["content"].empty()) message["content"] = "";
}

std::vector<std::string> joined(std::initializer_list<Names> lists) {
  std::vector<std::string> all;
  for (const Names names : lists) all.insert(all.end(), names.begin(), names.end());
  return all;
}

/// Nothing if no header has a column that makes an example. Only the plainest names show that a file is a table.
std::optional<InputOptions> table_options(TextReader& reader, size_t start, const TextForm& form, bool is_named_so) {
  constexpr size_t kSearchedLines = 4;  // a title may stand above the header
  const std::vector<std::string> telling = is_named_so
                                               ? joined({kMessagesNames, kPromptNames, kTextNames})
                                               : joined({Names(kMessagesNames).first(1), Names(kPromptNames).first(1)});
  InputOptions options = {form.format, form.dialect, {.names = telling, .optional = telling, .has_settings = false}};
  const std::optional<Header> header = header_within(reader, options, start, is_named_so ? kSearchedLines : 1);
  if (!header) return std::nullopt;
  if (form.format == "auto") options.format = header->dialect.delimiter == '\t' ? "tsv" : "csv";
  std::vector<std::string>& names = options.fields.names;
  std::ranges::copy(joined({kAnswerNames, kSystemNames, kContextNames, kTemplateNames}), std::back_inserter(names));
  std::erase_if(
      names, [columns = header->names()](const std::string& name) { return std::ranges::count(columns, name) == 0; });
  options.fields.optional.assign(names.begin() + 1, names.end());
  return options;
}

std::optional<InputOptions> data_set_options(TextReader& reader, const TextForm& form) {
  if (form.format == "text") return std::nullopt;
  if (form.format == "jsonl") return InputOptions{.format = "jsonl"};
  constexpr size_t kSearchedBytes = 1 << 20;
  reader.peek(kSearchedBytes);
  const std::string start = lower_case(reader.ready().substr(0, kSearchedBytes));
  const auto has_key = [&](const std::string& name) { return contains(start, str(R"("{}")", name)); };
  const bool has_keys = std::ranges::any_of(joined({kMessagesNames, kPromptNames, kTextNames}), has_key);
  const std::string named = format_by_name(reader.name());
  const bool must_be_table = form.format != "auto" || form.dialect != CsvDialect();
  if (!must_be_table && (starts_like_json(reader) ? named == "jsonl" || has_keys : named == "jsonl" && has_keys))
    return InputOptions{.format = "jsonl"};
  const size_t blanks = std::min(start.find_first_not_of(" \t\n"), start.size());
  std::optional<InputOptions> options =
      table_options(reader, blanks, form, must_be_table || named == "csv" || named == "tsv");
  if (!options && must_be_table)
    throw Error("{} has no header with a column named messages, prompt or text", reader.name());
  return options;
}

}  // namespace

std::optional<std::vector<Record>> read_data_set(TextReader& reader, const TextForm& form) {
  const std::optional<InputOptions> options = data_set_options(reader, form);
  if (!options) return std::nullopt;
  const Records next = read_records(reader, *options);
  std::vector<Record> kept;
  size_t step = 1;
  for (size_t number = 0; std::optional<Record> record = next(); ++number) {
    if (number % step != 0) continue;
    if (!record->error.empty()) throw Error("{}, line {}: {}", reader.name(), record->line, record->error);
    kept.push_back({record->line, std::move(record->fields)});
    if (kept.size() < kMostRecords) continue;
    for (size_t i = 1; i < kept.size() / 2; ++i) kept[i] = std::move(kept[2 * i]);
    kept.resize(kept.size() / 2);
    step *= 2;
  }
  return kept;
}

std::optional<Example> example_in(const Record& record) {
  Example example = {record};
  Json& body = is_openai_request(record.fields) ? example.request.fields["body"] : example.request.fields;
  const Json fields = std::exchange(body, Json::object());
  const Json prompt = first_filled(fields, kPromptNames);
  const Json answer = first_filled(fields, kAnswerNames);
  Json messages = parsed(first_filled(fields, kMessagesNames), "messages");
  if (messages.is_null() && prompt.is_array()) {
    messages = prompt;
    if (answer.is_array()) messages.insert(messages.end(), answer.begin(), answer.end());
  }
  if (messages.is_array()) {
    std::ranges::for_each(messages, make_plain);
    body["messages"] = std::move(messages);
  } else if (prompt.is_string()) {
    const Json context = first_filled(fields, kContextNames);
    body["prompt"] = prompt.get<std::string>() + (context.is_string() ? "\n\n" + context.get<std::string>() : "");
    if (answer.is_string()) example.answer = answer;
  } else {
    return std::nullopt;
  }
  if (Json system = first_filled(fields, kSystemNames); system.is_string()) body["system"] = std::move(system);
  for (const std::string_view name : kTemplateNames) {
    if (is_filled(field(fields, name))) body[name] = parsed(field(fields, name), name);
  }
  return example;
}

std::string plain_text_in(const Json& fields) {
  if (!fields.is_structured()) return fields.is_string() ? fields.get<std::string>() + "\n" : "";
  if (const Json own = first_filled(fields, kTextNames); !own.is_null()) return plain_text_in(own);
  std::string text;
  for (const Json& each : fields) text += plain_text_in(each);
  return text;
}

}  // namespace infer::cli
