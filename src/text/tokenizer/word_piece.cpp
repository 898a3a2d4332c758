#include "text/tokenizer/word_piece.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "formats/metadata.h"
#include "text/tokenizer/unicode.h"

namespace infer::tokenizing {
namespace {

/// A longer word is unknown, and so is one with the mark that the vocabulary has for a word's start.
constexpr size_t kLongestWord = 100;

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_dropped(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const utf8proc_category_t category = category_of(code);
  return code == utf8::kReplacement || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

/// The ranges are those of the `tokenizers` library.
bool is_ideograph(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kRanges[] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                                       {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                                       {0x2f800, 0x2fa1f}};
  return code >= kRanges[0].first &&
         std::ranges::any_of(kRanges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

bool is_word_by_itself(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  if (code < 0x80 && category >= UTF8PROC_CATEGORY_SM && category <= UTF8PROC_CATEGORY_SO) return true;
  return (category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO) || is_ideograph(code);
}

std::string without(std::string_view text, bool (*is_unwanted)(char32_t)) {
  std::string kept;
  for (size_t at = 0; at < text.size();) {
    const utf8::Character next = utf8::first(text.substr(at));
    if (!is_unwanted(next.code)) kept += text.substr(at, next.length);
    at += next.length;
  }
  return kept;
}

}  // namespace

WordPiece::WordPiece(const Metadata& metadata, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      unknown_(vocabulary.token_at(metadata, key::kUnknown).value_or(vocabulary.find("[UNK]"))),
      lowercases_(metadata.flag(key::kLowercase).value_or(vocabulary.find("▁A") == kNoToken)),
      strips_accents_(metadata.flag(key::kStripAccents).value_or(lowercases_)) {
  if (unknown_ == kNoToken) throw Error("the tokenizer is damaged: {} is missing", key::kUnknown);
}

std::string WordPiece::cleaned(std::string_view text) const {
  std::string clean = without(text, is_dropped);
  if (strips_accents_)
    clean = without(normalized(clean, {false, false}),
                    [](char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_MN; });
  return lowercases_ ? in_lower_case(clean) : clean;
}

void WordPiece::append_word(std::string_view word, std::vector<Token>& tokens) const {
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  if (static_cast<size_t>(std::ranges::count_if(word, starts_character)) > kLongestWord || contains(word, kSpaceMark))
    return tokens.push_back(unknown_);
  const size_t known = tokens.size();
  const std::string marked = std::string(kSpaceMark).append(word);
  for (size_t start = 0; !word.empty() && start < marked.size();) {
    const size_t least_end = std::max(start, kSpaceMark.size()) + 1;
    size_t end = marked.size() + 1;
    Token token = kNoToken;
    while (token == kNoToken && --end >= least_end)
      token = vocabulary_.find_text(std::string_view(marked).substr(start, end - start));
    if (token == kNoToken) {
      tokens.resize(known);
      return tokens.push_back(unknown_);
    }
    tokens.push_back(token);
    start = end;
  }
}

void WordPiece::append_tokens(std::string_view text, std::vector<Token>& tokens) const {
  const std::string clean = cleaned(text);
  for (std::string_view word : words_between_white_space(clean)) {
    for (size_t at = 0; at < word.size();) {
      const utf8::Character next = utf8::first(word.substr(at));
      if (!is_word_by_itself(next.code)) {
        at += next.length;
        continue;
      }
      append_word(word.substr(0, at), tokens);
      append_word(word.substr(at, next.length), tokens);
      word.remove_prefix(std::exchange(at, 0) + next.length);
    }
    append_word(word, tokens);
  }
}

}  // namespace infer::tokenizing
