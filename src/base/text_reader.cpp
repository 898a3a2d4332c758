#include "base/text_reader.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace infer {
namespace {

using namespace std::literals;

struct Mark {
  std::string_view bytes;
  size_t unit;
  bool big_endian;
};

constexpr std::array<Mark, 6> kMarks = {{{"\xff\xfe\0\0"sv, 4, false},
                                         {"\0\0\xfe\xff"sv, 4, true},
                                         {"\xff\xfe", 2, false},
                                         {"\xfe\xff", 2, true},
                                         {"\xef\xbb\xbf", 1, false},
                                         {"", 1, false}}};

bool is_readable(const Descriptor& file) {
  pollfd request = {file.get(), POLLIN, 0};
  return poll(&request, 1, 0) > 0;
}

}  // namespace

TextReader::TextReader(const std::string& path, Form form)
    : name_(path == "-" ? "stdin" : path), form_(form), file_(open_input(path)) {}

void TextReader::skip(size_t count) {
  const std::string_view skipped = ready().substr(0, count);
  line_ += std::ranges::count(skipped, '\n');
  start_ += skipped.size();
}

std::string TextReader::read_rest() {
  while (fill()) refuse_too_large(file_, name_, text_.size());
  text_.erase(0, std::exchange(start_, 0));
  return std::exchange(text_, {});
}

bool TextReader::fill() {
  if (ended_) return false;
  while (while_waiting_ && !is_readable(file_) && while_waiting_()) continue;
  ended_ = !read_some(file_, name_, bytes_);
  text_.erase(0, std::exchange(start_, 0));
  if (unit_ == 0) choose_encoding();
  if (unit_ != 0) decode();
  return true;
}

void TextReader::choose_encoding() {
  const auto may_follow = [&](const Mark& mark) {
    return mark.bytes.size() > bytes_.size() && mark.bytes.starts_with(bytes_);
  };
  if (!ended_ && std::ranges::any_of(kMarks, may_follow)) return;
  const Mark& mark = *std::ranges::find_if(kMarks, [&](const Mark& each) { return bytes_.starts_with(each.bytes); });
  bytes_.erase(0, mark.bytes.size());
  unit_ = mark.unit;
  big_endian_ = mark.big_endian;
  constexpr size_t kStart = 256;
  if (form_ == Form::prose && unit_ == 1 && std::ranges::count(std::string_view(bytes_).substr(0, kStart), '\0') > 1) {
    throw Error("{} is binary, or UTF-16 without a byte-order mark; save it as UTF-8 text", name_);
  }
}

void TextReader::decode() {
  if (unit_ == 1) return add(std::exchange(bytes_, {}));
  const auto unit = [&](size_t at) {
    if (at + unit_ > bytes_.size()) return utf8::kReplacement;
    char32_t code = 0;
    for (size_t i = 0; i < unit_; ++i)
      code = code << 8 | static_cast<uint8_t>(bytes_[at + (big_endian_ ? i : unit_ - 1 - i)]);
    return code;
  };
  std::string text;
  size_t at = 0;
  for (; at < bytes_.size(); at += unit_) {
    char32_t code = unit(at);
    const bool starts_pair = code >> 10 == 0x36;
    if (!ended_ && at + (starts_pair ? 2 : 1) * unit_ > bytes_.size()) break;
    if (starts_pair && unit(at + unit_) >> 10 == 0x37) {
      at += unit_;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    utf8::append(text, code >> 11 == 0x1b || code > 0x10ffff ? utf8::kReplacement : code);
  }
  bytes_.erase(0, at);
  add(text);
}

void TextReader::add(std::string_view text) {
  if (form_ == Form::exact) {
    text_ += text;
    return;
  }
  for (const char byte : text) {
    if (!std::exchange(after_return_, byte == '\r') || byte != '\n') text_ += byte == '\r' ? '\n' : byte;
  }
}

}  // namespace infer
