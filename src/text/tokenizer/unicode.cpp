#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"

namespace infer::tokenizing {
namespace {

bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

bool is_white_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// The steps of utf8proc_map, whose own sort takes quadratic time on a long run of combining marks.
void append_normalized(std::string_view valid, NormalForm form, std::string& result) {
  const int steps = (form.composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | (form.compatible ? UTF8PROC_COMPAT : 0);
  const auto options = static_cast<utf8proc_option_t>(steps | UTF8PROC_STABLE);
  std::vector<utf8proc_int32_t> codes;
  codes.reserve(valid.size());
  std::array<utf8proc_int32_t, 32> parts{};  // U+FDFA has the most, 18
  while (!valid.empty()) {
    const utf8::Character next = utf8::first(valid);
    const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(next.code), parts.data(),
                                                           std::ssize(parts), options, nullptr);
    if (count < 0 || count > std::ssize(parts))
      throw Error("cannot normalize U+{:04X}", static_cast<uint32_t>(next.code));
    for (utf8proc_ssize_t i = 0; i < count; ++i) codes.push_back(parts[i]);
    valid.remove_prefix(next.length);
  }
  for (auto first = codes.begin(); first != codes.end();) {
    const auto end = std::ranges::find(first, codes.end(), 0, combining_class);
    if (end - first > 1) std::ranges::stable_sort(first, end, {}, combining_class);
    first = end == first ? end + 1 : end;
  }
  const utf8proc_ssize_t length = utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options);
  if (length < 0) throw Error("cannot normalize the text: {}", utf8proc_errmsg(length));
  for (utf8proc_ssize_t i = 0; i < length; ++i) utf8::append(result, static_cast<char32_t>(codes[i]));
}

}  // namespace

std::optional<NormalForm> find_normal_form(std::string_view name) {
  if (name != "NFC" && name != "NFD" && name != "NFKC" && name != "NFKD") return std::nullopt;
  return NormalForm{.composed = name.ends_with('C'), .compatible = name.starts_with("NFK")};
}

std::string normalized(std::string_view text, NormalForm form) {
  std::string result;
  result.reserve(text.size());
  // ASCII never changes or combines with what precedes it, so only the runs between need the library.
  while (!text.empty()) {
    size_t end = 1;
    while (end < text.size() && !is_ascii(text[end])) ++end;
    std::string_view run = text.substr(0, end);
    text.remove_prefix(end);
    while (!run.empty()) {
      const size_t valid = run.size() == 1 ? 0 : utf8::leading_valid(run);
      if (valid > 0) {
        append_normalized(run.substr(0, valid), form, result);
      } else {
        result += run[0];
      }
      run.remove_prefix(std::max<size_t>(valid, 1));
    }
  }
  return result;
}

std::string in_lower_case(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const utf8::Character next = utf8::first(text);
    utf8::append(result, utf8proc_tolower(static_cast<utf8proc_int32_t>(next.code)));
    if (next.code == U'İ') utf8::append(result, U'\u0307');  // it keeps its dot
    text.remove_prefix(next.length);
  }
  return result;
}

std::vector<std::string_view> words_between_white_space(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = text.substr(leading_white_space(text))).empty()) {
    size_t length = 0;
    for (utf8::Character next{};
         length < text.size() && !is_white_space((next = utf8::first(text.substr(length))).code);)
      length += next.length;
    words.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return words;
}

size_t leading_white_space(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const utf8::Character next = utf8::first(text.substr(length));
    if (!is_white_space(next.code)) break;
    length += next.length;
  }
  return length;
}

size_t trailing_white_space(std::string_view text) {
  size_t length = 0;
  for (size_t place = 0; place < text.size();) {
    const utf8::Character next = utf8::first(text.substr(place));
    length = is_white_space(next.code) ? length + next.length : 0;
    place += next.length;
  }
  return length;
}

}  // namespace infer::tokenizing
