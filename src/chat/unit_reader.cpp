#include "chat/unit_reader.h"

#include <algorithm>
#include <cctype>

#include "base/strings.h"
#include "base/utf8.h"
#include "text/tokenizer/vocabulary.h"

namespace infer::chat {

size_t UnitReader::unit_length(std::string_view text) const {
  if (is_blank(text[0])) return 1;
  if (const std::optional<Token> token = tokenizer_.added_token_at(text)) return tokenizer_.spelling(*token).size();
  if (text[0] == '<') {
    const size_t end = std::min(text.find_first_of("<> \t\r\n", 1), text.size());
    return end + (text.substr(end).starts_with('>') ? 1 : 0);
  }
  if (const size_t end = text.find_first_not_of("/_ ABCDEFGHIJKLMNOPQRSTUVWXYZ", 1);
      text[0] == '[' && end > 1 && end != kNowhere && text[end] == ']')
    return end + 1;
  const auto is_in_word = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
  return std::max<size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin(), utf8::first(text).length);
}

std::vector<std::string_view> UnitReader::units(std::string_view text) const {
  std::vector<std::string_view> all;
  for (; !text.empty(); text.remove_prefix(all.back().size())) all.push_back(text.substr(0, unit_length(text)));
  return all;
}

std::string_view UnitReader::common_start(std::string_view a, std::string_view b) const {
  const std::vector<std::string_view> of_a = units(a);
  const auto differing = std::ranges::mismatch(of_a, units(b)).in1;
  return differing == of_a.end() ? a : a.substr(0, differing->data() - a.data());
}

std::string_view UnitReader::common_end(std::string_view a, std::string_view b) const {
  const std::vector<std::string_view> of_a = units(a);
  const std::vector<std::string_view> of_b = units(b);
  const auto differing = std::mismatch(of_a.rbegin(), of_a.rend(), of_b.rbegin(), of_b.rend()).first;
  return differing == of_a.rend() ? a : a.substr(differing->data() + differing->size() - a.data());
}

bool UnitReader::is_tag(std::string_view unit) const {
  const bool has_brackets =
      (unit.starts_with('<') && unit.ends_with('>')) || (unit.starts_with('[') && unit.ends_with(']'));
  return has_brackets || (!is_blank(unit[0]) && tokenizer_.added_token_at(unit));
}

std::string_view UnitReader::first_tag(std::string_view text) const {
  const size_t start = text.find_first_not_of(kBlanks);
  if (start == kNowhere) return {};
  const size_t length = unit_length(text.substr(start));
  return is_tag(text.substr(start, length)) ? text.substr(0, start + length) : std::string_view();
}

std::string_view UnitReader::before_end(std::string_view text) const {
  for (const std::string_view unit : units(text)) {
    const std::optional<Token> token = tokenizer_.added_token_at(unit);
    if (token ? tokenizer_.ends_generation(*token) : tokenizing::is_end_spelling(unit))
      return text.substr(0, unit.data() - text.data());
  }
  return text;
}

}  // namespace infer::chat
