// Characters as Python sees them: their classes and cases, and their places in UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace infer::jinja::unicode {

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_digit(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_word(char32_t code);  ///< what \w matches
bool is_printable(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool is_cased(char32_t code);
bool is_case_ignorable(char32_t code);

enum class Case { lower, upper, title, folded };

/// One character may become several: the upper case of ß is SS.
std::string with_case(char32_t code, Case target);

/// A character is a byte and the continuation bytes after it, so malformed text can be walked both ways.
struct Character {
  char32_t code;
  size_t begin;
  size_t end;
};

Character character_at(std::string_view text, size_t begin);
Character character_before(std::string_view text, size_t end);
size_t length(std::string_view text);

/// The byte at which character `index` begins, counted from the end if negative, and kept within the text.
size_t offset_of(std::string_view text, std::ptrdiff_t index);

/// `for (const Character next : Characters(text))`
class Characters {
 public:
  explicit Characters(std::string_view text) : text_(text) { ++*this; }

  Characters begin() const { return *this; }
  size_t end() const { return text_.size(); }
  bool operator!=(size_t offset) const { return current_.begin != offset; }
  Character operator*() const { return current_; }
  void operator++() {
    current_ = current_.end < text_.size() ? character_at(text_, current_.end) : Character{0, end(), end()};
  }

 private:
  std::string_view text_;
  Character current_{};
};

}  // namespace infer::jinja::unicode
