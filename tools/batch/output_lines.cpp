#include "tools/batch/output_lines.h"

#include <cmath>
#include <cstring>

#include "api/embeddings/embeddings.h"
#include "base/error.h"
#include "base/strings.h"
#include "tools/files/npy_file.h"

namespace infer::cli {
namespace {

/// As JSON, with all the digits of a number.
std::string spelled(const Record& record, std::string_view name) {
  const Json& exact = field(record.exact_fields(), name);
  return field(record.fields, name).is_number() && exact.is_string() ? exact.get<std::string>() : dump_json(exact);
}

/// The label's id takes the place of the line's first null.
std::string with_id(const Label& label, const Json& line) {
  std::string text = dump_json(line);
  return text.replace(text.find("null"), 4, label.id) + "\n";
}

/// `response` is JSON text.
std::string openai_line(const Label& label, std::string_view response, const Json& error) {
  return str(R"({{"id":"batch_req_{}","custom_id":{},"response":{},"error":{}}})"
             "\n",
             label.position + 1, label.id, response, dump_json(error));
}

Json plain_choice(const Json& choice) {
  const Json& message = member(choice, "message");
  const Json& text = message.is_null() ? choice["text"] : message["content"];
  Json plain = {{"text", text.is_null() ? "" : text}};
  for (const char* key : {"reasoning_content", "tool_calls"}) {
    if (message.contains(key)) plain[key] = message[key];
  }
  if (const Json& logprobs = choice["logprobs"]; !logprobs.is_null())
    plain["logprobs"] = logprobs.value("content", logprobs);
  plain["finish_reason"] = choice["finish_reason"];
  return plain;
}

Json plain_line(const Json& completion, uint64_t seed) {
  const Json& choices = completion["choices"];
  Json line = {{"id", nullptr}};
  line.update(plain_choice(choices[0]));
  if (choices.size() > 1) {
    for (const Json& choice : choices) line["choices"].push_back(plain_choice(choice));
  }
  line["usage"] = completion["usage"];
  line["seed"] = seed;
  if (completion.contains("warnings")) line["warnings"] = completion["warnings"];
  return line;
}

/// Lines of version 1 have a table's ids without the spaces around them.
Json bare_id(const Json& id) { return id.is_string() ? Json(trimmed(id.get_ref<const std::string&>())) : id; }

}  // namespace

Label::Label(const Record& record, size_t place, const std::optional<OutputTable>& table)
    : position(place), line(record.line), id(std::to_string(place + 1)) {
  if (table) start_of_row = table->start_of_row(record);
  const Json& fields = record.fields;
  for (const char* name : {"custom_id", "id"}) {
    if (!field(fields, name).is_null()) id = spelled(record, name);
  }
  if (is_openai_request(fields)) {
    form = field(field(fields, "body"), "messages").is_null() ? Form::openai_text : Form::openai_chat;
    id = spelled(record, "custom_id");
  } else if (fields.is_string()) {  // it could not be parsed
    const auto mentions = [&](const char* key) {
      return fields.get_ref<const std::string&>().find(key) != std::string::npos;
    };
    if (mentions(R"("custom_id")") && (mentions(R"("body")") || mentions(R"("url")"))) {
      form = Form::openai_chat;
      id = "null";
    }
  }
}

std::string OutputLines::result(const Label& label, const Json& completion, uint64_t seed) const {
  if (table) return table->row(label.start_of_row, plain_line(completion, seed));
  if (label.form == Label::Form::plain) return with_id(label, plain_line(completion, seed));
  return response(label, dump_json(completion));
}

std::string OutputLines::response(const Label& label, std::string_view body) {
  return openai_line(label, str(R"({{"status_code":200,"request_id":"req_{}","body":{}}})", label.position + 1, body),
                     nullptr);
}

std::string OutputLines::embedding(const Label& label, std::span<const float> vector, const PreparedText& text) const {
  if (columns != 0) return {reinterpret_cast<const char*>(vector.data()), vector.size_bytes()};
  return str(R"({{"id":{},"embedding":{},"tokens":{}{}}})"
             "\n",
             label.id, api::vector_text(vector), text.tokens.size(), text.is_truncated ? R"(,"truncated":true)" : "");
}

std::string OutputLines::header() const { return table ? table->header() : columns != 0 ? npy_header(0, columns) : ""; }

bool OutputLines::is_header(std::string_view line) const {
  return table ? line == header() : before(line, "(") == before(header(), "(");
}

std::string OutputLines::error(const Label& label, std::string_view message) const {
  if (columns != 0) return embedding(label, std::vector(columns, NAN), {});
  const std::string placed = str("line {}: {}", label.line, message);
  if (table) return table->row(label.start_of_row, {{"error", placed}});
  if (label.form == Label::Form::plain)
    return with_id(label, {{"id", nullptr}, {"error", placed}, {"line", label.line}});
  return openai_line(label, "null", {{"code", "invalid_request"}, {"message", placed}, {"line", label.line}});
}

OutputLines::Earlier OutputLines::judge(std::string_view line, const Label& label) const {
  if (float first = 0; columns != 0) {
    std::memcpy(&first, line.data(), sizeof first);
    return std::isnan(first) ? Earlier::error : Earlier::answer;
  }
  if (table && !line.starts_with(label.start_of_row)) return Earlier::another_records;
  if (table) return table->is_error(line) ? Earlier::error : Earlier::answer;
  Json parsed;
  try {
    parsed = parse_json(line, "");
  } catch (const Error&) {
  }
  if (parsed.is_null()) return Earlier::damaged;
  if (bare_id(field(parsed, parsed.contains("custom_id") ? "custom_id" : "id")) !=
      bare_id(parse_json(label.id, "the id")))
    return Earlier::another_records;
  if (!field(parsed, "error").is_null()) return Earlier::error;
  return contains(line, "</think>") ? Earlier::answer_with_thinking : Earlier::answer;
}

size_t OutputLines::first_length(std::string_view text, bool is_start) const {
  if (const size_t length = is_start ? kNpyHeaderBytes : columns * sizeof(float); columns != 0)
    return text.size() < length ? 0 : length;
  bool is_quoted = false;
  for (size_t at = 0; (at = text.find_first_of(table ? "\n\"" : "\n", at)) != kNowhere; ++at) {
    if (text[at] == '"') is_quoted = !is_quoted;
    if (text[at] == '\n' && !is_quoted) return at + 1;
  }
  return 0;
}

}  // namespace infer::cli
