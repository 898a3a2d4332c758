#include "tools/quantize/calibration_records.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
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

std::optional<Header> header_with_any(const std::vector<std::string>& names, TextReader& reader, size_t start,
                                      const TextForm& form) {
  const InputOptions options = {form.format, form.dialect, {.names = names, .optional = names, .has_settings = false}};
  return header_within(reader, options, start);
}

/// For a file that is named as a table. Without a column that makes an example, the flags are wrong or it is a text.
std::optional<Header> header_of_table(TextReader& reader, size_t start, const TextForm& form) {
  const std::vector<std::string> telling =
      joined({kMessagesNames, kPromptNames, kTextNames, Names(kContextNames).first(1)});
  std::optional<Header> header = header_with_any(telling, reader, start, form);
  if (header) return header;
  const std::string fault = str("{} has no header with a column named messages, prompt or text", reader.name());
  if (form.says_table()) throw Error("{}", fault);
  log::info("{}, so it is read as plain text", fault);
  return std::nullopt;
}

/// For any other file. Only the plainest names show that it is a table, on a first line that is surely no sentence.
std::optional<Header> header_of_text(TextReader& reader, size_t start, const TextForm& form) {
  std::optional<Header> header =
      header_with_any(joined({Names(kMessagesNames).first(1), Names(kPromptNames).first(1)}), reader, start, form);
  if (!header) return std::nullopt;
  const bool is_first = header->start == start;
  const bool is_sure = is_surely_header(reader, *header);
  if (is_first && is_sure) return header;
  if (is_sure || (is_first && header->row.filled() == 1))
    log::info("{} is read as plain text; if it is a table, add --input-format csv", reader.name());
  return std::nullopt;
}

/// They take each column that an example can use.
InputOptions table_options(const Header& header, const TextForm& form) {
  std::vector<std::string> names =
      joined({kMessagesNames, kPromptNames, kTextNames, kContextNames, kAnswerNames, kSystemNames, kTemplateNames});
  std::erase_if(names,
                [columns = header.names()](const std::string& name) { return std::ranges::count(columns, name) == 0; });
  const std::string guessed = header.dialect.delimiter == '\t' ? "tsv" : "csv";
  return {form.format == "auto" ? guessed : form.format,
          form.dialect,
          {.names = names, .optional = {names.begin() + 1, names.end()}, .has_settings = false}};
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
  if (!form.says_table() && (starts_like_json(reader) ? named == "jsonl" || has_keys : named == "jsonl" && has_keys))
    return InputOptions{.format = "jsonl"};
  const size_t blanks = std::min(start.find_first_not_of(" \t\n"), start.size());
  const bool is_table = form.says_table() || named == "csv" || named == "tsv";
  const std::optional<Header> header =
      is_table ? header_of_table(reader, blanks, form) : header_of_text(reader, blanks, form);
  return header ? std::optional(table_options(*header, form)) : std::nullopt;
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
  Json prompt = first_filled(fields, kPromptNames);
  Json context = first_filled(fields, kContextNames);
  const Json answer = first_filled(fields, kAnswerNames);
  if (prompt.is_null() && !answer.is_null()) std::swap(prompt, context);
  Json messages = parsed(first_filled(fields, kMessagesNames), "messages");
  if (messages.is_null() && prompt.is_array()) {
    messages = prompt;
    if (answer.is_array()) messages.insert(messages.end(), answer.begin(), answer.end());
  }
  if (messages.is_array()) {
    std::ranges::for_each(messages, make_plain);
    body["messages"] = std::move(messages);
  } else if (prompt.is_string()) {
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
