#include "tools/batch/records.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "tools/batch/json_records.h"
#include "tools/batch/table_records.h"

namespace infer::cli {
namespace {

void skip_blank_lines(TextReader& reader) {
  while (reader.peek() != TextReader::kEnd) {
    skip_byte_order_mark(reader);
    const std::string_view line = peek_line(reader);
    if (!trimmed(line).empty()) return;
    reader.skip(line.size() + 1);
  }
}

/// The lines of a file that was only guessed to be text may turn out to be a title or a comment above other records.
/// Each is looked at when its turn comes, so that prompts from a slow pipe are answered without waiting for more.
void refuse_other_records(TextReader& reader, const InputOptions& options) {
  const bool is_json = is_json_record(peek_line(reader), options.fields);
  if (!is_json && !is_surely_header(reader, options)) return;
  throw Error(
      "line {} of {} looks like {}, but the lines above it may be prompts; add --input-format {}, or "
      "--input-format text to make each line a prompt",
      reader.line(), reader.name(), is_json ? "a JSON record" : "a table's header",
      is_json ? "jsonl" : "csv to pass over them");
}

Records text_records(TextReader& reader, const InputOptions& options) {
  return
      [&reader, options, name = options.fields.needed().at(0), count = size_t{0}]() mutable -> std::optional<Record> {
        skip_blank_lines(reader);
        if (reader.peek() == TextReader::kEnd) return std::nullopt;
        if (++count > 1 && count <= kMostLinesAbove + 1 && options.format == "auto")
          refuse_other_records(reader, options);
        const std::string_view text = peek_line(reader);
        if (text.size() == kLongestRecord) return too_long(reader);
        Record record{reader.line(), {{name, text}}};
        if (!utf8::is_valid(text)) record = {reader.line(), text, reader.encoding_fault()};
        reader.skip(text.size() + 1);
        return record;
      };
}

/// For records whose form was guessed: a bad one may be a prompt.
Records doubted(Records records) {
  return [records = std::move(records)] {
    std::optional<Record> record = records();
    if (record && !record->error.empty() && utf8::is_valid(record->fields.get_ref<const std::string&>()))
      record->error += "; if each line is a prompt, add --input-format text";
    return record;
  };
}

void refuse_code_fence(TextReader& reader, const std::string& format) {
  const std::string_view line = trimmed(peek_line(reader));
  if (!line.starts_with("```") || (format == "auto" && format_by_name(str("a.{}", line.substr(3))) == "auto")) return;
  throw Error("{} is inside a Markdown code fence; remove the lines that start with ```, or add --input-format text",
              reader.name());
}

/// Excel obeys a first line such as "sep=;".
void read_delimiter_line(TextReader& reader, InputOptions& options) {
  const std::string_view line = peek_line(reader);
  if (line.size() != 5 || !line.starts_with("sep=")) return;
  if (options.dialect.delimiter == CsvDialect::kNone) options.dialect.delimiter = static_cast<uint8_t>(line.back());
  skip_line(reader);
  skip_blank_lines(reader);
}

}  // namespace

bool PromptFields::has(std::string_view name) const { return std::ranges::count(names, name, field_name) > 0; }

bool PromptFields::is_optional(const std::string& name) const { return std::ranges::count(optional, name) > 0; }

std::vector<std::string> PromptFields::stand_ins() const {
  if (has_template) return {};
  if (has_settings) return {"messages"};
  return {"text", "input"};
}

std::vector<std::string> PromptFields::needed() const {
  std::vector<std::string> rest = names;
  std::erase_if(rest, [&](const std::string& name) { return is_optional(name); });
  return rest.empty() ? names : rest;
}

std::string field_name(std::string_view name) {
  std::string plain = lower_case(trimmed(name));
  std::ranges::replace_if(
      plain, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return plain;
}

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

bool is_openai_request(const Json& fields) {
  const Json& url = member(fields, "url");
  const bool is_route = url.is_string() && url.get_ref<const std::string&>().starts_with("/v1/");
  return fields.contains("custom_id") && (member(fields, "body").is_object() || is_route);
}

size_t line_end(TextReader& reader, size_t ahead) {
  while (ahead < kLongestRecord && reader.peek(ahead) != '\n' && reader.peek(ahead) != TextReader::kEnd)
    ahead = std::min({reader.ready().find('\n', ahead), reader.ready().size(), kLongestRecord});
  return ahead;
}

std::string_view peek_line(TextReader& reader) {
  const size_t end = line_end(reader);
  return reader.ready().substr(0, end);
}

void skip_byte_order_mark(TextReader& reader) {
  if (reader.peek(0) == 0xef && reader.peek(1) == 0xbb && reader.peek(2) == 0xbf) reader.skip(3);
}

void skip_line(TextReader& reader) {
  for (const size_t line = reader.line(); reader.line() == line && reader.peek() != TextReader::kEnd;) {
    reader.skip(line_end(reader) + 1);
  }
}

Record too_long(TextReader& reader) {
  Record record{reader.line(), peek_line(reader), str("the record is longer than {} MiB", kLongestRecord >> 20)};
  reader.skip(kLongestRecord);
  skip_line(reader);
  return record;
}

std::string format_by_name(const std::string& path) {
  const std::string extension = lower_case(std::filesystem::path(path).extension().string());
  if (extension == ".csv" || extension == ".tsv") return extension.substr(1);
  return extension == ".jsonl" || extension == ".json" || extension == ".ndjson" ? "jsonl" : "auto";
}

Records read_records(TextReader& reader, InputOptions options) {
  skip_blank_lines(reader);
  if (reader.peek() == TextReader::kEnd) throw Error("{} has no prompts", reader.name());
  const std::vector<std::string> needed = options.fields.needed();
  if (options.format == "text") {
    if (needed.size() == 1) return text_records(reader, options);
    throw Error("the prompt template needs the columns {}, and a line of text can stand for only one",
                join(needed, ", "));
  }
  const bool is_told = options.format != "auto";
  if (!is_told) options.format = format_by_name(reader.name());
  refuse_code_fence(reader, options.format);
  if (options.format == "jsonl") return json_records(reader, options);
  read_delimiter_line(reader, options);
  const bool is_table = options.format != "auto" || options.dialect != CsvDialect();
  if (!is_table && starts_like_json(reader)) return doubted(json_records(reader, options));
  if (is_table || needed.size() > 1) return table_records(reader, find_header(reader, options, is_told), options);
  if (const std::optional<Header> header = guess_header(reader, options))
    return doubted(table_records(reader, *header, options));
  return text_records(reader, options);
}

}  // namespace infer::cli
