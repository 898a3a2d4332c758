#include "jinja/text.h"

#include <algorithm>
#include <string>

#include "base/error.h"

namespace infer::jinja {

/// Only ever appended to, and never past its capacity, so views into it stay valid and unchanged.
struct Text::Buffer {
  Buffer(Budget& budget, size_t capacity) : lease(budget) {
    lease.add(sizeof(Buffer) + 2 * capacity);
    bytes.reserve(capacity);
    marks.reserve(capacity);
  }

  void append(const Text& text) {
    lease.budget().spend_on_bytes(text.size());
    text.buffer_ ? marks.append(text.marks()) : marks.append(text.size(), static_cast<char>(text.borrowed_mark_));
    bytes.append(text.view());
  }

  Budget::Lease lease;
  std::string bytes;
  std::string marks;  ///< 0 or 1 for each byte
};

Text Text::borrow(std::string_view bytes, bool marked) {
  Text text;
  text.bytes_ = bytes;
  text.borrowed_mark_ = marked;
  return text;
}

Text Text::copy(Budget& budget, std::string_view bytes) {
  TextBuilder out(budget);
  out.append(bytes);
  return out.text();
}

std::string_view Text::marks() const {
  return std::string_view(buffer_->marks).substr(bytes_.data() - buffer_->bytes.data(), size());
}

bool Text::marked(size_t offset) const { return buffer_ ? marks()[offset] != 0 : borrowed_mark_; }

Text Text::part(size_t begin, size_t end) const {
  Text text = *this;
  text.bytes_ = bytes_.substr(begin, end - begin);
  return text;
}

Text Text::followed_by(Budget& budget, const Text& tail) const {
  TextBuilder out(budget, *this);
  out.append(tail);
  return out.text();
}

Text Text::as_markup(bool markup) const {
  Text text = *this;
  text.markup_ = markup;
  return text;
}

MarkedText Text::to_marked_text() const {
  MarkedText result{std::string(bytes_)};
  for (size_t i = 0; i < size(); ++i) {
    if (!marked(i)) continue;
    if (result.literal.empty() || result.literal.back().end != i) result.literal.push_back({i, i});
    ++result.literal.back().end;
  }
  return result;
}

void TextBuilder::append(const Text& tail) {
  if (tail.empty()) return;
  make_room(tail.size());
  text_.buffer_->append(tail);
  text_.bytes_ = {text_.bytes_.data(), text_.size() + tail.size()};
}

void TextBuilder::repeat(const Text& piece, size_t count) {
  if (piece.empty() || count == 0) return;
  check_text_size(piece.size(), count);
  make_room(piece.size() * count);
  for (size_t i = 0; i < count; ++i) append(piece);
}

void TextBuilder::make_room(size_t extra) {
  const size_t needed = text_.size() + extra;
  check_text_size(needed);
  if (text_.buffer_) {
    const std::string& bytes = text_.buffer_->bytes;
    const bool is_last = text_.bytes_.data() + text_.size() == bytes.data() + bytes.size();
    if (is_last && extra <= bytes.capacity() - bytes.size()) return;
  }
  auto buffer = std::make_shared<Text::Buffer>(budget_, std::min(needed + text_.size(), kLongestText));
  buffer->append(text_);
  text_.bytes_ = buffer->bytes;
  text_.buffer_ = std::move(buffer);
}

void check_text_size(size_t size, size_t count) {
  if (count != 0 && size > kLongestText / count) throw Error("a text grows past {} MiB", kLongestText >> 20);
}

}  // namespace infer::jinja
