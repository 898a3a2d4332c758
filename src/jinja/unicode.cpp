#include "jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/utf8.h"

namespace infer::jinja::unicode {
namespace {

struct Range {
  char32_t first;
  char32_t last;
};

// The characters that have a property although their general category does not say so.
constexpr Range kOtherDigits[] = {{0xb2, 0xb3},       {0xb9, 0xb9},       {0x1369, 0x1371},   {0x19da, 0x19da},
                                  {0x2070, 0x2070},   {0x2074, 0x2079},   {0x2080, 0x2089},   {0x2460, 0x2468},
                                  {0x2474, 0x247c},   {0x2488, 0x2490},   {0x24ea, 0x24ea},   {0x24f5, 0x24fd},
                                  {0x24ff, 0x24ff},   {0x2776, 0x277e},   {0x2780, 0x2788},   {0x278a, 0x2792},
                                  {0x10a40, 0x10a43}, {0x10e60, 0x10e68}, {0x11052, 0x1105a}, {0x1f100, 0x1f10a}};
constexpr Range kOtherLower[] = {
    {0xaa, 0xaa},     {0xba, 0xba},     {0x2b0, 0x2b8},     {0x2c0, 0x2c1},     {0x2e0, 0x2e4},     {0x345, 0x345},
    {0x37a, 0x37a},   {0x1d2c, 0x1d6a}, {0x1d78, 0x1d78},   {0x1d9b, 0x1dbf},   {0x2071, 0x2071},   {0x207f, 0x207f},
    {0x2090, 0x209c}, {0x2170, 0x217f}, {0x24d0, 0x24e9},   {0x2c7c, 0x2c7d},   {0xa69c, 0xa69d},   {0xa770, 0xa770},
    {0xa7f8, 0xa7f9}, {0xab5c, 0xab5f}, {0x10780, 0x10780}, {0x10783, 0x10785}, {0x10787, 0x107b0}, {0x107b2, 0x107ba}};
constexpr Range kOtherUpper[] = {
    {0x2160, 0x216f}, {0x24b6, 0x24cf}, {0x1f130, 0x1f149}, {0x1f150, 0x1f169}, {0x1f170, 0x1f189}};
constexpr std::u32string_view kWordPunctuation =
    U"'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a";

constexpr char32_t kDottedCapitalI = 0x130;
constexpr char32_t kIota = 0x3b9;
constexpr char32_t kIotaSubscript = 0x345;

bool within(std::span<const Range> ranges, char32_t code) {
  return code >= ranges.front().first &&
         std::ranges::any_of(ranges, [&](Range range) { return range.first <= code && code <= range.last; });
}

std::string_view category(char32_t code) { return utf8proc_category_string(static_cast<int32_t>(code)); }

std::u32string fold(char32_t code) {
  std::array<int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(static_cast<int32_t>(code), folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  return {folded.begin(), folded.begin() + count};
}

std::u32string convert(char32_t code, Case target) {
  if (target == Case::folded || code == kDottedCapitalI) {
    return target == Case::upper || target == Case::title ? std::u32string{code} : fold(code);
  }
  if (target == Case::lower) return {static_cast<char32_t>(utf8proc_tolower(code))};

  // utf8proc maps one character to one. Those that grow when raised are those that grow when folded.
  const auto simple = static_cast<char32_t>(target == Case::upper ? utf8proc_toupper(code) : utf8proc_totitle(code));
  std::u32string parts = fold(code);
  if (parts.size() == 1 || is_upper(code)) return {simple};
  if (target == Case::upper) {
    for (char32_t& part : parts) part = utf8proc_toupper(part);
    return parts;
  }
  if (category(simple) == "Lt") return {simple};
  char32_t& initial = category(parts[0]) == "Lm" ? parts[1] : parts[0];
  initial = utf8proc_toupper(initial);
  if (parts.back() == kIota) parts.back() = kIotaSubscript;
  return parts;
}

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

}  // namespace

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
  return code == 0x85 || category(code)[0] == 'Z';
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_letter(char32_t code) { return category(code)[0] == 'L'; }
bool is_decimal(char32_t code) { return category(code) == "Nd"; }
bool is_digit(char32_t code) { return is_decimal(code) || within(kOtherDigits, code); }
bool is_alphanumeric(char32_t code) { return is_letter(code) || category(code)[0] == 'N'; }
bool is_word(char32_t code) { return code == '_' || is_alphanumeric(code); }
bool is_printable(char32_t code) { return code == ' ' || (category(code)[0] != 'C' && category(code)[0] != 'Z'); }
bool is_lower(char32_t code) { return category(code) == "Ll" || within(kOtherLower, code); }
bool is_upper(char32_t code) { return category(code) == "Lu" || within(kOtherUpper, code); }
bool is_cased(char32_t code) { return is_lower(code) || is_upper(code) || category(code) == "Lt"; }

bool is_case_ignorable(char32_t code) {
  const std::string_view name = category(code);
  return name == "Mn" || name == "Me" || name == "Cf" || name == "Lm" || name == "Sk" ||
         kWordPunctuation.find(code) != std::u32string_view::npos;
}

std::string with_case(char32_t code, Case target) {
  std::string text;
  for (const char32_t part : convert(code, target)) utf8::append(text, part);
  return text;
}

Character character_at(std::string_view text, size_t begin) {
  size_t end = begin + 1;
  while (end < text.size() && is_continuation(text[end])) ++end;
  const utf8::Character decoded = utf8::first(text.substr(begin));
  return {decoded.length == end - begin ? decoded.code : utf8::kReplacement, begin, end};
}

Character character_before(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && is_continuation(text[begin])) --begin;
  return character_at(text.substr(0, end), begin);
}

size_t length(std::string_view text) {
  return text.empty() ? 0 : text.size() - std::count_if(text.begin() + 1, text.end(), is_continuation);
}

size_t offset_of(std::string_view text, std::ptrdiff_t index) {
  size_t offset = index < 0 ? text.size() : 0;
  for (; index > 0 && offset < text.size(); --index) offset = character_at(text, offset).end;
  for (; index < 0 && offset > 0; ++index) offset = character_before(text, offset).begin;
  return offset;
}

}  // namespace infer::jinja::unicode
