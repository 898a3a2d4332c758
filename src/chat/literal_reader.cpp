#include "chat/literal_reader.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/strings.h"

namespace infer::chat {

void append_escaped(std::string& json, std::string_view text) {
  for (const char byte : text) {
    if (byte != '"' && byte != '\\' && static_cast<uint8_t>(byte) >= ' ') {
      json += byte;
    } else {
      const std::string quoted = dump_json(std::string(1, byte));
      json.append(quoted, 1, quoted.size() - 2);
    }
  }
}

void LiteralReader::close_string(std::string& json) {
  json += '"';
  quote_ = Quote::none;
  is_complete_ = open_.empty();
}

void LiteralReader::take_quoted(char byte, std::string& json) {
  if (std::exchange(is_escaped_, false)) {
    if (byte == '\'') {
      json += byte;
    } else if (byte == 'x') {  // Python's, with two digits
      json += "\\u00";
    } else if (std::string_view(R"("\/bfnrtu)").find(byte) != kNowhere) {
      json += {'\\', byte};
    } else {
      append_escaped(json, std::string{'\\', byte});
    }
  } else if (quote_ != Quote::marker && byte == '\\') {
    is_escaped_ = true;
  } else if (quote_ != Quote::marker && byte == static_cast<char>(quote_)) {
    close_string(json);
  } else {
    append_escaped(json, {&byte, 1});
  }
}

void LiteralReader::end_word(std::string& json) {
  const std::string word(trimmed(std::exchange(word_, {})));
  if (word.empty()) return;
  const std::string literal = word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
  json += !expects_key_ && Json::accept(literal) ? literal : dump_json(word);
  is_complete_ = open_.empty();
}

bool LiteralReader::take(char byte, std::string& json) {
  if (quote_ != Quote::none) {
    take_quoted(byte, json);
    return true;
  }
  const bool is_in_key = expects_key_ && !word_.empty();
  const bool ends_word = std::string_view(is_in_key ? ":}" : " \t\r\n,:[]{}\"')<").find(byte) != kNowhere;
  if (!ends_word) {
    word_ += byte;
    return true;
  }
  end_word(json);
  if (open_.empty() && (is_complete_ || std::string_view(",:]})<").find(byte) != kNowhere)) {
    if (!std::exchange(is_complete_, true)) json += "null";  // there was no value
    return false;
  }
  if (byte == '"' || byte == '\'') {
    quote_ = static_cast<Quote>(byte);
    json += '"';
  } else if (!open_.empty() || !is_blank(byte)) {
    json += byte;
  }
  if (byte == '[' || byte == '{') open_ += byte;
  if (byte == ']' || byte == '}') {
    open_.pop_back();
    is_complete_ = open_.empty();
  }
  if (!is_blank(byte)) expects_key_ = byte == '{' || (byte == ',' && open_.ends_with('{'));
  return true;
}

void LiteralReader::take_quote(std::string& json) {
  if (quote_ == Quote::marker) return close_string(json);
  if (quote_ != Quote::none) return;
  end_word(json);
  json += '"';
  quote_ = Quote::marker;
  expects_key_ = false;
}

void LiteralReader::finish(std::string& json) { end_word(json); }

}  // namespace infer::chat
