#include "base/text_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/strings.h"

namespace infer {
namespace {

using namespace std::literals;

struct Signature {
  std::string_view bytes;
  std::string_view encoding;  ///< none for a workbook
};

constexpr std::array<Signature, 7> kSignatures = {{{"\xff\xfe\0\0"sv, "UTF-32LE"},
                                                   {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                                   {"\xff\xfe", "UTF-16LE"},
                                                   {"\xfe\xff", "UTF-16BE"},
                                                   {"\xef\xbb\xbf", "UTF-8"},
                                                   {"PK\3\4", ""},              // zip: xlsx, ods, numbers
                                                   {"\xd0\xcf\x11\xe0", ""}}};  // OLE: xls

/// A text has at most this many zero bytes among its first ones.
constexpr size_t kMostZeros = 1;
constexpr size_t kInspectedBytes = 256;

/// Some have no signature: they are folders, XML or HTML.
bool is_named_as_workbook(const std::string& path) {
  return std::ranges::any_of(std::array{".xlsx", ".xls", ".ods", ".fods", ".numbers", ".numbers/"},
                             [name = lower_case(path)](const char* ending) { return name.ends_with(ending); });
}

}  // namespace

TextReader::TextReader(const std::string& path, Form form, std::string encoding)
    : name_(path == "-" ? "stdin" : path), form_(form), encoding_(std::move(encoding)), file_(open_input(path)) {
  if (!encoding_.empty()) decoder_.emplace(encoding_);
  if (form != Form::exact && is_named_as_workbook(path)) throw Error("{} is a workbook; save it as CSV", name_);
}

void TextReader::skip(size_t count) {
  const std::string_view skipped = ready().substr(0, count);
  const auto lines = std::ranges::count(skipped, '\n');
  if (form_ == Form::prose) line_ends_.erase(line_ends_.begin(), line_ends_.begin() + lines);
  line_ += lines;
  start_ += skipped.size();
}

std::string_view TextReader::written_line_end(size_t lines_ahead) const {
  const LineEnd end = line_ends_.at(lines_ahead);
  return end == LineEnd::lf ? "\n" : end == LineEnd::cr ? "\r" : "\r\n";
}

std::string TextReader::read_rest() {
  while (fill()) refuse_too_large(file_, name_, text_.size());
  text_.erase(0, std::exchange(start_, 0));
  line_ends_.clear();
  return std::exchange(text_, {});
}

std::string TextReader::encoding_fault() const {
  if (!encoding_.empty())
    return str("the text is not {}; mend it, or name another encoding with --encoding", encoding_);
  return "the text is not UTF-8; save it as UTF-8, or name its encoding, as in --encoding windows-1252";
}

bool TextReader::fill() {
  if (zeros_ > kMostZeros) {
    throw Error("{} is binary, or UTF-16 without a byte-order mark; save it as UTF-8 text, or add --encoding utf-16le",
                name_);
  }
  if (ended_) return false;
  while (while_waiting_ && !file_.wait_until_readable(0) && while_waiting_()) continue;
  ended_ = !read_some(file_, name_, bytes_);
  text_.erase(0, std::exchange(start_, 0));
  if (!is_past_signature_) read_signature();
  if (!is_past_signature_) return true;
  if (form_ != Form::exact && encoding_.empty()) stop_if_binary();
  add(decoder_ ? decoder_->decode(bytes_, ended_) : std::exchange(bytes_, {}));
  return true;
}

void TextReader::read_signature() {
  const auto may_follow = [&](const Signature& each) {
    return each.bytes.size() > bytes_.size() && each.bytes.starts_with(bytes_);
  };
  if (!ended_ && std::ranges::any_of(kSignatures, may_follow)) return;
  is_past_signature_ = true;
  for (const auto& [bytes, encoding] : kSignatures) {
    if (!bytes_.starts_with(bytes) || (encoding.empty() && form_ == Form::exact)) continue;
    if (encoding.empty())
      throw Error("{} is a workbook, a document or an archive; save it as CSV or plain text", name_);
    bytes_.erase(0, bytes.size());
    encoding_ = encoding;
    decoder_.reset();
    if (encoding != "UTF-8") decoder_.emplace(encoding_);
    return;
  }
}

/// The text ends before the zero that is one too many, and reading on from there throws.
void TextReader::stop_if_binary() {
  for (size_t at = 0; at < bytes_.size() && inspected_ < kInspectedBytes; ++at, ++inspected_) {
    if (bytes_[at] == '\0' && ++zeros_ > kMostZeros) bytes_.resize(at);
  }
}

void TextReader::add(std::string_view text) {
  if (form_ != Form::prose) {
    text_ += text;
    return;
  }
  for (const char byte : text) {
    if (std::exchange(after_return_, byte == '\r') && byte == '\n') {
      if (!line_ends_.empty()) line_ends_.back() = LineEnd::crlf;  // unless it has been skipped
    } else if (byte == '\r' || byte == '\n') {
      text_ += '\n';
      line_ends_.push_back(byte == '\r' ? LineEnd::cr : LineEnd::lf);
    } else {
      text_ += byte;
    }
  }
}

}  // namespace infer
