// Turning a value in any dialect's notation into JSON, as it arrives.
#pragma once

#include <string>
#include <string_view>

namespace infer::chat {

/// Appends the text as it stands within a JSON string.
void append_escaped(std::string& json, std::string_view text);

/// JSON itself passes unchanged. A word that is no literal becomes a string.
class LiteralReader {
 public:
  /// Appends to `json`. Gives false if the byte is no part of the value, which is then complete.
  bool take(char byte, std::string& json);
  /// For the marker that a bare notation has for a quote.
  void take_quote(std::string& json);
  /// A number or a word has no end of its own.
  void finish(std::string& json);

  bool is_complete() const { return is_complete_; }

 private:
  enum class Quote : char { none, marker, single_quote = '\'', double_quote = '"' };

  void take_quoted(char byte, std::string& json);
  void close_string(std::string& json);
  void end_word(std::string& json);

  std::string open_;  ///< the brackets around this place
  std::string word_;
  Quote quote_ = Quote::none;
  bool is_escaped_ = false;
  bool expects_key_ = false;
  bool is_complete_ = false;
};

}  // namespace infer::chat
