#include "tools/batch/records.h"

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
    const size_t end = line_end(reader);
    if (!trimmed(reader.ready().substr(0, end)).empty()) return;
    reader.skip(end + 1);
  }
}

std::optional<Record> next_line(TextReader& reader, const std::string& field) {
  skip_blank_lines(reader);
  if (reader.peek() == TextReader::kEnd) return std::nullopt;
  const size_t end = line_end(reader);
  if (end == kLongestRecord) return too_long(reader);
  const std::string_view text = reader.ready().substr(0, end);
  Record record{reader.line(), {{field, text}}};
  if (!utf8::is_valid(text)) record = {reader.line(), text, std::string(kNotUtf8)};
  reader.skip(end + 1);
  return record;
}

std::string format_by_name(const std::string& path) {
  const std::string extension = lower_case(std::filesystem::path(path).extension().string());
  if (extension == ".csv" || extension == ".tsv") return extension.substr(1);
  return extension == ".jsonl" || extension == ".json" || extension == ".ndjson" ? "jsonl" : "auto";
}

}  // namespace

std::string field_name(std::string_view name) {
  std::string plain = lower_case(trimmed(name));
  std::ranges::replace_if(
      plain, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return plain;
}

size_t line_end(TextReader& reader, size_t ahead) {
  while (ahead < kLongestRecord && reader.peek(ahead) != '\n' && reader.peek(ahead) != TextReader::kEnd) ++ahead;
  return ahead;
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
  const size_t end = line_end(reader);
  Record record{reader.line(), reader.ready().substr(0, end),
                str("the record is longer than {} MiB", kLongestRecord >> 20)};
  reader.skip(kLongestRecord);
  skip_line(reader);
  return record;
}

Records read_records(TextReader& reader, std::string format, const std::vector<std::string>& columns,
                     const Note& note) {
  skip_blank_lines(reader);
  if (reader.peek() == TextReader::kEnd) throw Error("{} has no prompts", reader.name());
  if (format == "auto") format = format_by_name(reader.name());
  if (format == "jsonl" || (format == "auto" && starts_like_json(reader))) return json_records(reader);
  if (format != "text") {
    if (Records table = table_records(reader, format, columns, note)) return table;
  }
  if (columns.size() > 1) {
    throw Error("{} has no header with the columns {}, and a line of text can stand for only one", reader.name(),
                join(columns, ", "));
  }
  return [&reader, field = columns.at(0)] { return next_line(reader, field); };
}

}  // namespace infer::cli
