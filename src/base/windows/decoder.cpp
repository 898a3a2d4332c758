#include "base/decoder.h"

#include <charconv>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "base/windows/win32.h"

namespace infer {
namespace {

// Windows has numbers for these, but converts none of them.
constexpr UINT kUtf16Le = 1200, kUtf16Be = 1201, kUtf32Le = 12000, kUtf32Be = 12001;

size_t unit_bytes(UINT page) {
  return page == kUtf16Le || page == kUtf16Be ? 2 : page == kUtf32Le || page == kUtf32Be ? 4 : 1;
}

/// By iconv's name or Python's. In each of these, a line can be decoded without those before it.
UINT code_page_of(const std::string& encoding) {
  const std::map<std::string_view, UINT> named = {
      {"ascii", 20127},      {"usascii", 20127},    {"big5", 950},       {"eucjp", 20932},      {"euckr", 949},
      {"gb18030", 54936},    {"gb2312", 936},       {"gbk", 936},        {"koi8r", 20866},      {"koi8u", 21866},
      {"latin1", 28591},     {"latin2", 28592},     {"latin9", 28605},   {"macintosh", 10000},  {"macroman", 10000},
      {"shiftjis", 932},     {"sjis", 932},         {"utf8", CP_UTF8},   {"utf8sig", CP_UTF8},  {"utf16", kUtf16Le},
      {"utf16le", kUtf16Le}, {"utf16be", kUtf16Be}, {"utf32", kUtf32Le}, {"utf32le", kUtf32Le}, {"utf32be", kUtf32Be}};
  const std::string name = replaced(replaced(lower_case(encoding), "-", ""), "_", "");
  if (named.contains(name)) return named.at(name);
  for (const auto& [prefix, base] : {std::pair{"cp", 0U}, {"windows", 0U}, {"ibm", 0U}, {"iso8859", 28590U}}) {
    const std::string_view digits = name.starts_with(prefix) ? after(name, prefix) : "";
    UINT number = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), number).ptr;
    if (number > 0 && end == digits.data() + digits.size() && IsValidCodePage(base + number)) return base + number;
  }
  throw UsageError("there is no encoding {}; name a code page, such as cp1252, or save the file as UTF-8",
                   quote(encoding));
}

std::string take_unicode(std::string& bytes, UINT page, bool is_last) {
  const size_t width = unit_bytes(page);
  const auto unit_at = [&](size_t at) {
    char32_t unit = 0;
    for (size_t i = 0; i < width; ++i)
      unit = unit << 8 | static_cast<uint8_t>(bytes[at + (page == kUtf16Be || page == kUtf32Be ? i : width - 1 - i)]);
    return unit;
  };
  std::string text;
  size_t at = 0;
  for (; at + width <= bytes.size(); at += width) {
    char32_t code = unit_at(at);
    if (width == 2 && IS_HIGH_SURROGATE(code)) {
      if (at + 4 > bytes.size()) break;
      if (IS_LOW_SURROGATE(unit_at(at + 2))) code = 0x10000 + ((code & 0x3ff) << 10) + (unit_at(at += 2) & 0x3ff);
    }
    if (code >> 11 == 0xd800 >> 11 || code > 0x10ffff) {
      text += '\xff';
    } else {
      utf8::append(text, code);
    }
  }
  bytes.erase(0, at);
  if (is_last && !std::exchange(bytes, {}).empty()) text += '\xff';
  return text;
}

/// Windows does not say where a fault lies, so the mark comes first, before all that could be read.
std::string decoded_line(std::string_view line, UINT page) {
  const auto size = static_cast<int>(line.size());
  std::wstring units(line.size(), 0);
  int count = MultiByteToWideChar(page, MB_ERR_INVALID_CHARS, line.data(), size, units.data(), size);
  const bool is_valid = count > 0;
  if (!is_valid) count = MultiByteToWideChar(page, 0, line.data(), size, units.data(), size);
  return (is_valid ? "" : "\xff") + win32::narrow({units.data(), static_cast<size_t>(count)});
}

}  // namespace

struct Decoder::Converter {
  UINT page;
};

Decoder::Decoder(const std::string& encoding) : converter_(std::make_unique<Converter>(code_page_of(encoding))) {}

Decoder::~Decoder() = default;

std::string Decoder::decode(std::string& bytes, bool is_last) {
  if (unit_bytes(converter_->page) > 1) return take_unicode(bytes, converter_->page, is_last);
  std::string text;
  size_t done = 0;
  while (done < bytes.size()) {
    const size_t end = bytes.find_first_of("\r\n", done);
    if (end == kNowhere && !is_last) break;
    const std::string_view line = std::string_view(bytes).substr(done, end - done);
    if (!line.empty()) text += decoded_line(line, converter_->page);
    if (end != kNowhere) text += bytes[end];
    done += line.size() + 1;
  }
  bytes.erase(0, done);
  return text;
}

}  // namespace infer
