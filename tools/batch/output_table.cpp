#include "tools/batch/output_table.h"

#include <set>

#include "api/openai/answer_format.h"
#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "tools/batch/record_settings.h"

namespace infer::cli {
namespace {

constexpr std::string_view kRowEnd = "\r\n";

/// The keys of a plain line that get a column only if a record asks for them, and the settings that do.
constexpr std::array<std::pair<const char*, const char*>, 3> kExtraColumns = {
    {{"tool_calls", "tools"}, {"logprobs", "logprobs"}, {"choices", "n"}}};

void add_column(std::vector<std::string>& columns, const std::string& name) {
  constexpr size_t kMostColumns = 1024;  // where each record has keys of its own
  if (columns.size() < kMostColumns && std::ranges::count(columns, name) == 0) columns.push_back(name);
}

/// A spreadsheet takes a cell for a formula by its first character, and an apostrophe before that keeps it text. A
/// negative number stays a number.
std::string cell_of(std::string_view content, std::string_view delimiter) {
  std::string text = utf8::repaired(content);
  const size_t first = text.find_first_not_of(kBlanks);
  const bool is_number = text.starts_with('-') && Json::accept(text);
  if (first != kNowhere && contains("=+-@", text.substr(first, 1)) && !is_number) text.insert(0, "'");
  // Where a spreadsheet's delimiter is another, only quotes keep a part of the cell from becoming one.
  const bool needs_quotes = text.find_first_of("\"\r\n,;\t") != kNowhere || contains(text, delimiter);
  return needs_quotes ? str("\"{}\"", replaced(text, "\"", "\"\"")) : text;
}

std::string content_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : dump_json(value);
}

}  // namespace

void OutputTable::add_keys_of(const AnswerFormat& format) {
  if (format.kind != AnswerFormat::Kind::json_schema) return;
  const Json schema = parse_json(format.source, "the schema");
  // A schema that has a name is often only a reference to its definition.
  const Json* named = &schema;
  if (const Json& reference = member(schema, "$ref"); reference.is_string() && !schema.contains("properties")) {
    for (const std::string_view step : split(after(reference.get_ref<const std::string&>(), "#/"), '/'))
      named = &member(*named, step);
  }
  const Json& properties = member(*named, "properties");
  if (!properties.is_object()) return;
  for (const auto& property : properties.items()) add_column(keys, property.key());
}

void OutputTable::make_room_for(const Record& record, const PromptFields& prompt) {
  if (!record.error.empty()) return;
  if (!record.is_row) {
    for (const auto& each : record.fields.items()) add_column(inputs, each.key());
  }
  try {
    const Json body = request_body(record, prompt);
    for (const auto& [column, setting] : kExtraColumns) {
      if (!member(body, setting).is_null()) add_column(extras, column);
    }
    add_keys_of(api::format_in(body).value_or(AnswerFormat()));
  } catch (const Error&) {  // its own row will say so
  } catch (const UsageError&) {
  }
}

std::string OutputTable::header() const {
  std::vector<std::string> cells;
  std::set<std::string> taken;
  for (const std::string& name : inputs) {
    cells.push_back(cell_of(name, delimiter));
    taken.insert(field_name(name));
  }
  const auto unused = [&](const std::string& name) {
    std::string own = name;
    for (int count = 2; !taken.insert(field_name(own)).second; ++count) own = str("{}_{}", name, count);
    return cell_of(own, delimiter);
  };
  // A schema's keys have the first claim to their names.
  for (const std::string& key : keys) cells.push_back(unused(key));
  cells.insert(cells.begin() + std::ssize(inputs), unused("answer"));
  for (const std::string& extra : extras) cells.push_back(unused(extra));
  for (const char* name : {"reasoning_content", "finish_reason", "error"}) cells.push_back(unused(name));
  return str("\xef\xbb\xbf{}{}", join(cells, delimiter), kRowEnd);
}

std::string OutputTable::start_of_row(const Record& record) const {
  if (!record.is_row && record.fields.is_object()) {
    for (const auto& each : record.fields.items()) {
      if (std::ranges::count(inputs, each.key()) == 0 && !std::exchange(has_warned, true))
        log::warning("line {}: the table has no column for {}, since the records that it began with have no such field",
                     record.line, quote(each.key()));
    }
  }
  std::string text;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string content = !record.is_row            ? content_of(member(record.exact_fields(), inputs[i]))
                                : i < record.cells.size() ? record.cells[i]
                                                          : "";
    text += cell_of(content, delimiter) + delimiter;
  }
  return text;
}

std::string OutputTable::row(const std::string& start, const Json& result) const {
  for (const auto& [column, setting] : kExtraColumns) {
    if (result.contains(column) && std::ranges::count(extras, column) == 0)
      throw Error("the table has no column for {}; write JSON lines, or give the input as a file", column);
  }
  std::vector<std::string> cells;
  const auto add = [&](const Json& object, std::string_view key) {
    cells.push_back(cell_of(content_of(member(object, key)), delimiter));
  };
  add(result, "text");
  Json answer;
  try {
    if (!keys.empty()) answer = parse_json(content_of(member(result, "text")), "the answer");
  } catch (const Error&) {  // it was cut off, or had no schema
  }
  for (const std::string& key : keys) add(answer, key);
  for (const std::string& extra : extras) add(result, extra);
  for (const char* name : {"reasoning_content", "finish_reason", "error"}) add(result, name);
  return str("{}{}{}", start, join(cells, delimiter), kRowEnd);
}

bool OutputTable::is_error(std::string_view row) const { return !row.ends_with(str("{}{}", delimiter, kRowEnd)); }

}  // namespace infer::cli
