#include "tools/files/text_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text_reader.h"
#include "base/utf8.h"

namespace infer::cli {
namespace {

/// As `head -c` leaves UTF-8. After nothing but ASCII, the last byte may as well be a letter of another encoding.
bool ends_within_character(std::string_view text, size_t valid) {
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  return utf8::first(text.substr(valid)).cut_off && !std::ranges::all_of(text.substr(0, valid), is_ascii);
}

std::string read_checked(TextReader& reader, bool takes_any_bytes) {
  std::string text = reader.read_rest();
  const std::string_view valid(text.data(), utf8::leading_valid(text));
  if (valid.size() == text.size()) return text;
  const std::string fault =
      str("{}, line {}: {}", reader.name(), std::ranges::count(valid, '\n') + 1, reader.encoding_fault());
  if (!takes_any_bytes && ends_within_character(text, valid.size())) return std::string(valid);
  if (!takes_any_bytes || reader.is_decoded()) throw Error("{}", fault);
  log::warning("{}", fault);
  return text;
}

}  // namespace

void add_encoding_flag(Flags& flags, std::string& encoding) {
  flags.add_reader("--encoding NAME", "Of a text with no byte-order mark, such as windows-1252 or cp932 (UTF-8)",
                   [&encoding](auto /*flag*/, const std::string& name) {
                     const Decoder trial(name);  // so that a wrong name fails before any download
                     encoding = name;
                   });
}

std::string read_prose(const std::string& path, const std::string& encoding) {
  TextReader reader(path, TextReader::Form::prose, encoding);
  return read_prose(reader);
}

std::string read_prose(TextReader& reader) { return read_checked(reader, false); }

std::string read_verbatim(const std::string& path, const std::string& encoding) {
  TextReader reader(path, TextReader::Form::verbatim, encoding);
  return read_checked(reader, true);
}

}  // namespace infer::cli
