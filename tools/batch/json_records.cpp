#include "tools/batch/json_records.h"

#include <charconv>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "tools/batch/record_settings.h"

namespace infer::cli {
namespace {

/// Keys and values in a record. Each can take 160 bytes while it is read.
constexpr size_t kMostItems = 1 << 20;

bool is_blank(int byte) { return byte == ' ' || byte == '\t' || byte == '\n'; }

bool is_comment(std::string_view text) { return text.starts_with("//") || text.starts_with('#'); }

size_t after_blanks(TextReader& reader, size_t ahead) {
  while (ahead < kLongestRecord && is_blank(reader.peek(ahead))) ++ahead;
  return ahead;
}

bool is_long_integer(std::string_view number) {
  const auto overflows = [&](auto value) {
    return std::from_chars(number.data(), number.data() + number.size(), value).ec == std::errc::result_out_of_range;
  };
  return number.starts_with('-') ? overflows(int64_t{}) : overflows(uint64_t{});
}

/// `before` is a record's text from its last string up to a value.
bool is_id(std::string_view before) {
  const size_t end = before.rfind('"');
  if (end == std::string_view::npos || trimmed(before.substr(end + 1)) != ":") return false;
  const std::string key = field_name(before.substr(1, end - 1));
  return key == "id" || key == "custom_id";
}

/// Valid JSON, with quotes around the integers beyond 64 bits and the ids that have a fraction or an exponent. Empty if
/// it has neither.
std::string with_long_numbers_quoted(std::string_view text) {
  std::string result;
  size_t copied = 0;
  size_t after_number = 0;
  size_t last_string = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      last_string = at;
      while (text[++at] != '"') at += text[at] == '\\' ? 1 : 0;
      continue;
    }
    if (text[at] != '-' && (text[at] < '0' || text[at] > '9')) continue;
    const std::string_view number = text.substr(at, text.find_first_not_of("+-.0123456789Ee", at) - at);
    const bool follows_string = std::exchange(after_number, at + number.size()) <= last_string;
    const bool is_whole = number.find_first_of(".Ee") == std::string_view::npos;
    if (is_whole ? is_long_integer(number) : follows_string && is_id(text.substr(last_string, at - last_string))) {
      result += str("{}\"{}\"", text.substr(copied, at - copied), number);
      copied = at + number.size();
    }
    at += number.size() - 1;
  }
  if (!result.empty()) result += text.substr(copied);
  return result;
}

class JsonRecords {
 public:
  JsonRecords(TextReader& reader, const InputOptions& options) : reader_(reader), notes_(options) {}

  std::optional<Record> operator()() {
    skip_punctuation();
    if (reader_.peek() == TextReader::kEnd) {
      if (!std::exchange(in_array_, false)) return std::nullopt;
      return Record{reader_.line(), "", "the file ends inside its array; it may be cut off"};
    }
    const size_t end = in_array_ ? value_end() : record_end();
    if (end >= kLongestRecord) return too_long(reader_);
    const std::string_view text = reader_.ready().substr(0, end);
    Record record = parse(text);
    is_first_ = is_first_ && is_comment(text);  // an array may still follow
    reader_.skip(end);
    notes_.look_at(record);
    return record;
  }

 private:
  void skip_punctuation() {
    for (; reader_.peek() != TextReader::kEnd; reader_.skip(1)) {
      skip_byte_order_mark(reader_);
      const int next = reader_.peek();
      if (next == '[' && is_first_ && !in_array_) {
        in_array_ = true;
      } else if (next == ']' && in_array_) {
        in_array_ = false;
        is_first_ = true;  // another array may follow
      } else if (!is_blank(next) && next != ',') {
        return;
      }
    }
  }

  /// Outside an array, a record takes the rest of its last line too.
  size_t record_end() { return line_end(reader_, reader_.peek() == '{' ? value_end() : 0); }

  /// By brackets alone, so that a broken record ends too: no string goes past a line's end, and a brace at a line's
  /// start begins another record wherever no value can stand.
  size_t value_end() {
    size_t objects = 0;
    size_t arrays = 0;
    bool in_string = false;
    int last = 0;
    size_t at = 0;
    size_t next_word = 0;
    for (int next = 0; at < kLongestRecord && (next = reader_.peek(at)) != TextReader::kEnd; ++at) {
      if (next == '\n') {
        const bool takes_value = (arrays > 0 || last == ':') && (in_array_ || reader_.peek(at + 1) != '{');
        if (objects + arrays == 0) break;
        if (!takes_value && reader_.peek(next_word = after_blanks(reader_, std::max(at, next_word))) == '{') break;
        in_string = false;
      } else if (in_string) {
        in_string = next != '"';
        if (next == '\\' && reader_.peek(at + 1) != '\n') ++at;
      } else if (next == '"') {
        in_string = true;
      } else if (next == '{' || next == '[') {
        ++(next == '{' ? objects : arrays);
      } else if (at > 0 && ((next == ']' && arrays == 0) || (next == ',' && objects + arrays == 0))) {
        break;
      } else if (size_t& open = next == '}' ? objects : arrays; (next == '}' || next == ']') && open > 0) {
        if (--open; objects + arrays == 0) return at + 1;
      }
      if (!is_blank(next)) last = next;
    }
    return at;
  }

  Record parse(std::string_view text) const {
    text = trimmed(text);
    if (text.ends_with(',')) text.remove_suffix(1);
    try {
      if (!utf8::is_valid(text)) throw Error("{}", reader_.encoding_fault());
      if (is_comment(text)) throw Error("JSON has no comments; remove the line");
      Json value = parse_json(text, "the record", kMostItems);
      if (value.is_string()) return {reader_.line(), {{"prompt", std::move(value)}}};
      if (!value.is_object()) throw Error("the record is not a JSON object");
      Record record{reader_.line(), std::move(value)};
      if (const std::string quoted = with_long_numbers_quoted(text); !quoted.empty())
        record.with_long_numbers = parse_json(quoted, "the record");
      return record;
    } catch (const Error& error) {
      const bool has_nan = text.find(": NaN") != std::string_view::npos;  // as Python writes a missing number
      return {reader_.line(), text, str("{}{}", error.what(), has_nan ? "; JSON has no NaN, so write null" : "")};
    }
  }

  TextReader& reader_;
  SettingNotes notes_;
  bool in_array_ = false;
  bool is_first_ = true;
};

}  // namespace

bool starts_like_json(TextReader& reader) {
  const size_t first = after_blanks(reader, 0);
  const int opening = reader.peek(first);
  if (opening != '{' && opening != '[') return false;
  const int second = reader.peek(after_blanks(reader, first + 1));
  if (opening == '{' || second == '{') return second == '"' || opening == '[';
  // A prompt may start with a list: ["a", "b"] is what?
  const size_t end = line_end(reader, first);
  if (end == kLongestRecord) return second == '"';
  const char last = trimmed(reader.ready().substr(0, end)).back();
  return (second == '"' || second == ']') && std::string_view("[],\"").find(last) != std::string_view::npos;
}

bool is_json_record(std::string_view line, const PromptFields& prompt) {
  const auto has_key = [&](std::string_view key) { return line.find(str("\"{}\":", key)) != std::string_view::npos; };
  return line.starts_with("{\"") && trimmed(line).ends_with('}') &&
         (has_key(prompt.needed().at(0)) || has_key("messages") || std::ranges::any_of(prompt.stand_ins(), has_key));
}

Records json_records(TextReader& reader, const InputOptions& options) { return JsonRecords(reader, options); }

}  // namespace infer::cli
