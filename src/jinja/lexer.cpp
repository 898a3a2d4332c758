#include "jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "jinja/unicode.h"

namespace infer::jinja {
namespace {

/// Every line ends in \n, except the last.
std::string with_plain_newlines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

size_t skip_while(std::string_view text, size_t at, bool (*belongs)(char32_t)) {
  while (at < text.size()) {
    const unicode::Character next = unicode::character_at(text, at);
    if (!belongs(next.code)) break;
    at = next.end;
  }
  return at;
}

size_t skip_space(std::string_view text, size_t at) { return skip_while(text, at, unicode::is_space); }

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    const unicode::Character last = unicode::character_before(text, text.size());
    if (!unicode::is_space(last.code)) break;
    text = text.substr(0, last.begin);
  }
  return text;
}

bool is_digit(char character) { return character >= '0' && character <= '9'; }

/// Appends what the escape at the start of `text`, after its backslash, stands for, and returns its length.
size_t unescape(std::string_view text, std::string& out) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  if (text[0] == '\n') return 1;
  if (const size_t letter = kLetters.find(text[0]); letter != kNowhere) {
    out += kMeanings[letter];
    return 1;
  }
  if (const utf8::Character next = utf8::first(text); next.code >= 0x80) {
    // Jinja spells such a character as an escape first, whose backslash this one then cancels.
    const auto code = static_cast<uint32_t>(next.code);
    out += code < 0x100 ? str("\\x{:02x}", code) : code < 0x10000 ? str("\\u{:04x}", code) : str("\\U{:08x}", code);
    return next.length;
  }
  const bool octal = text[0] >= '0' && text[0] <= '7';
  const size_t length = octal ? 3 : text[0] == 'x' ? 3 : text[0] == 'u' ? 5 : text[0] == 'U' ? 9 : 0;
  if (text[0] == 'N') throw Error("the escape \\N is not supported");
  if (length == 0) {
    out += '\\';
    return 0;
  }
  const std::string_view escape = text.substr(0, length);
  uint32_t code = 0;
  const char* end =
      std::from_chars(escape.data() + (octal ? 0 : 1), escape.data() + escape.size(), code, octal ? 8 : 16).ptr;
  const auto read = static_cast<size_t>(end - escape.data());
  if ((!octal && read != length) || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
    throw Error("the escape {} is not a character", quote(escape));
  }
  utf8::append(out, code);
  return read;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text(next_opener());
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (const size_t length = lone_tag_length(rest_, "raw")) {
        read_raw(length);
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    add(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  char at(size_t i) const { return i < rest_.size() ? rest_[i] : '\0'; }
  void add(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.ends_with('\n');
    return taken;
  }

  size_t next_opener() const {
    size_t i = rest_.find('{');
    while (i != kNowhere && at(i + 1) != '{' && at(i + 1) != '%' && at(i + 1) != '#') i = rest_.find('{', i + 1);
    return std::min(i, rest_.size());
  }

  static size_t opener_length(std::string_view tag) {
    return tag.size() > 2 && (tag[2] == '-' || tag[2] == '+') ? 3 : 2;
  }

  /// The length of `{% name %}` if `text` starts with it, else zero.
  static size_t lone_tag_length(std::string_view text, std::string_view name) {
    if (!text.starts_with("{%")) return 0;
    const size_t begin = skip_space(text, opener_length(text));
    if (!text.substr(begin).starts_with(name)) return 0;
    const size_t end = skip_space(text, begin + name.size());
    for (const std::string_view closer : {"%}", "-%}", "+%}"}) {
      if (text.substr(end).starts_with(closer)) return end + closer.size();
    }
    return 0;
  }

  /// The text before the tag that opens at `end`.
  void read_text(size_t end) {
    std::string_view text = rest_.substr(0, end);
    if (at(end + 2) == '-') {
      text = without_trailing_space(text);
    } else if (end < rest_.size() && at(end + 1) != '{' && at(end + 2) != '+') {
      const size_t line_start = text.rfind('\n') + 1;
      if ((line_start > 0 || at_line_start_) && skip_space(text, line_start) == end) text = text.substr(0, line_start);
    }
    if (!text.empty()) add(Token::Kind::text, text);
    take(end);
  }

  /// Takes up to the end of a tag, and then the white space that its closer removes.
  void close(size_t length, bool trims_newline) {
    const std::string_view tag = take(length);
    const char sign = tag.size() > 2 ? tag[tag.size() - 3] : '\0';
    if (sign == '-') {
      take(skip_space(rest_, 0));
    } else if (trims_newline && sign != '+' && at(0) == '\n') {
      take(1);
    }
  }

  void skip_comment() {
    take(opener_length(rest_));
    const size_t end = rest_.find("#}");
    if (end == kNowhere) throw Error("a comment is never closed");
    close(end + 2, true);
  }

  void read_raw(size_t tag_length) {
    close(tag_length, false);
    size_t end = rest_.find("{%");
    while (end != kNowhere && lone_tag_length(rest_.substr(end), "endraw") == 0) end = rest_.find("{%", end + 2);
    if (end == kNowhere) throw Error("'raw' is never closed by 'endraw'");
    read_text(end);
    close(lone_tag_length(rest_, "endraw"), true);
  }

  void read_tag() {
    const bool output = at(1) == '{';
    const std::string_view closer = output ? "}}" : "%}";
    const int first_line = line_;
    add(output ? Token::Kind::begin_output : Token::Kind::begin_tag, take(opener_length(rest_)));
    for (int open_braces = 0; take(skip_space(rest_, 0)), !rest_.empty();) {
      const size_t sign = at(0) == '-' || (at(0) == '+' && !output) ? 1 : 0;
      if (open_braces <= 0 && rest_.substr(sign).starts_with(closer)) {
        add(output ? Token::Kind::end_output : Token::Kind::end_tag, closer);
        return close(sign + closer.size(), !output);
      }
      open_braces += at(0) == '{' ? 1 : at(0) == '}' ? -1 : 0;
      read_token();
    }
    line_ = first_line;
    throw Error("a tag is never closed by '{}'", closer);
  }

  void read_token() {
    if (is_digit(at(0))) return read_number();
    if (at(0) == '\'' || at(0) == '"') return read_string();
    if (const size_t length = skip_while(rest_, 0, unicode::is_word)) return add(Token::Kind::name, take(length));
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return add(Token::Kind::symbol, take(2));
    }
    if (std::string_view("+-*/%~()[]{}<>=.:|,").find(at(0)) == kNowhere) {
      throw Error("unexpected character {}", quote(rest_.substr(0, utf8::first(rest_).length)));
    }
    add(Token::Kind::symbol, take(1));
  }

  size_t skip_digits(size_t i) const {
    while (is_digit(at(i)) || (at(i) == '_' && is_digit(at(i + 1)))) ++i;
    return i;
  }

  void read_number() {
    if (at(0) == '0' && std::string_view("xXoObB").find(at(1)) != kNowhere) {
      return add(Token::Kind::integer, take(skip_while(rest_, 0, unicode::is_word)));
    }
    const size_t whole = skip_digits(0);
    size_t end = whole;
    const bool is_index = tokens_.back().kind == Token::Kind::symbol && tokens_.back().text == ".";  // as in rows.0.1
    if (!is_index && at(end) == '.' && is_digit(at(end + 1))) end = skip_digits(end + 1);
    if (!is_index && (at(end) == 'e' || at(end) == 'E')) {
      const size_t digits = end + (at(end + 1) == '+' || at(end + 1) == '-' ? 2 : 1);
      if (is_digit(at(digits))) end = skip_digits(digits);
    }
    add(end == whole ? Token::Kind::integer : Token::Kind::real, take(end));
  }

  void read_string() {
    std::string text;
    size_t i = 1;
    while (i < rest_.size() && rest_[i] != rest_[0]) {
      const char next = rest_[i++];
      if (next == '\\' && i < rest_.size()) {
        i += unescape(rest_.substr(i), text);
      } else {
        text += next;
      }
    }
    if (i == rest_.size()) throw Error("a string is never closed");
    add(Token::Kind::string, text);
    take(i + 1);
  }

  std::string_view rest_;
  int& line_;
  bool at_line_start_ = true;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  const std::string text = with_plain_newlines(source);
  return Lexer(text, line).run();
}

}  // namespace infer::jinja
