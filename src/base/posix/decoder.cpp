#include "base/decoder.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "base/error.h"
#include "base/strings.h"

namespace infer {
namespace {

/// Python's latin-1 and utf_16_le are iconv's latin1 and utf16le.
iconv_t open_converter(const std::string& encoding) {
  std::string joined = lower_case(encoding);
  std::erase_if(joined, [](char letter) { return letter == '-' || letter == '_'; });
  if (joined == "utf8sig" || joined == "macroman") joined = joined == "utf8sig" ? "utf8" : "macintosh";
  for (const std::string& name : {encoding, joined}) {
    if (name.empty()) continue;  // it would mean the locale's
    if (iconv_t converter = iconv_open("UTF-8", name.c_str()); reinterpret_cast<intptr_t>(converter) != -1)
      return converter;
  }
  throw UsageError("there is no encoding {}; `iconv -l` lists them", quote(encoding));
}

}  // namespace

struct Decoder::Converter {
  iconv_t handle;
  size_t unit = 1;  ///< bytes in a code unit
};

Decoder::Decoder(const std::string& encoding)
    : converter_(std::make_unique<Converter>(Converter{open_converter(encoding)})) {
  std::string zeros(4, '\0');
  converter_->unit = 4 / std::clamp<size_t>(decode(zeros, true).size(), 1, 4);  // a zero takes one code unit
}

Decoder::~Decoder() { iconv_close(converter_->handle); }

std::string Decoder::decode(std::string& bytes, bool is_last) {
  std::string text;
  char* next = bytes.data();
  size_t left = bytes.size();
  const auto convert = [&](char** input) {
    std::array<char, 1 << 16> buffer;
    char* end = buffer.data();
    size_t room = buffer.size();
    const int fault = iconv(converter_->handle, input, &left, &end, &room) == SIZE_MAX ? errno : 0;
    text.append(buffer.data(), end);
    return fault;
  };
  while (left > 0) {
    const int fault = convert(&next);
    if (fault == EINVAL && !is_last) break;  // the rest of a character is still to come
    if (fault == 0 || fault == E2BIG) continue;
    text += '\xff';
    const size_t skipped = std::min(converter_->unit, left);
    next += skipped;
    left -= skipped;
  }
  if (is_last) convert(nullptr);  // a letter may be held back, in case an accent follows
  bytes.erase(0, bytes.size() - left);
  return text;
}

}  // namespace infer
