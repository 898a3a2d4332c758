// The strings of a template: UTF-8 in which each byte remembers whether it came from a user.
#pragma once

#include <memory>
#include <string_view>

#include "base/marked_text.h"
#include "jinja/budget.h"

namespace infer::jinja {

/// An immutable view that keeps its bytes alive. Copies and parts take constant time.
class Text {
 public:
  Text() = default;

  /// `bytes` must outlive the rendering: a constant, or a piece of the template or of its variables.
  static Text borrow(std::string_view bytes, bool marked = false);
  static Text copy(Budget& budget, std::string_view bytes);

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool marked(size_t offset) const;

  /// Bytes [begin, end).
  Text part(size_t begin, size_t end) const;

  /// Takes amortized time in proportion to `tail`, so that a template which collects its prompt in a variable is
  /// linear.
  Text followed_by(Budget& budget, const Text& tail) const;

  /// Whether this is Jinja's Markup, the result of `safe` or `escape`, which escapes the plain text added to it.
  bool is_markup() const { return markup_; }
  Text as_markup(bool markup = true) const;

  MarkedText to_marked_text() const;

 private:
  friend class TextBuilder;
  struct Buffer;

  std::string_view marks() const;

  std::shared_ptr<Buffer> buffer_;  ///< null if borrowed
  std::string_view bytes_ = "";
  bool borrowed_mark_ = false;
  bool markup_ = false;
};

class TextBuilder {
 public:
  explicit TextBuilder(Budget& budget, const Text& start = {}) : budget_(budget), text_(start.as_markup(false)) {}

  void append(std::string_view bytes, bool marked = false) { append(Text::borrow(bytes, marked)); }
  void append(const Text& tail);
  void repeat(const Text& piece, size_t count);

  const Text& text() const { return text_; }
  Budget& budget() const { return budget_; }

 private:
  void make_room(size_t extra);

  Budget& budget_;
  Text text_;
};

/// Throws if `count` pieces of `size` bytes would be longer than kLongestText.
void check_text_size(size_t size, size_t count = 1);

}  // namespace infer::jinja
