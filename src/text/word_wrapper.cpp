#include "text/word_wrapper.h"

#include <utf8proc.h>

#include <utility>

#include "base/memory.h"
#include "base/utf8.h"

namespace infer {
namespace {

constexpr std::string_view kCodeFence = "```";

}  // namespace

void WordWrapper::end_word(std::string& shown) {
  constexpr size_t kTabColumns = 8;
  size_t start = column_;
  for (const char blank : spaces_) start = blank == '\t' ? round_up(start + 1, kTabColumns) : start + 1;
  const bool breaks =
      column_ > 0 && word_width_ > 0 && start + word_width_ > columns_ && !is_in_fence_ && !is_word_begun_;
  shown.append(breaks ? "\n" : spaces_).append(word_);
  column_ = (breaks ? 0 : start) + word_width_;
  if (column_ > columns_) column_ = (column_ - 1) % columns_ + 1;  // the terminal has broken it
  spaces_.clear();
  word_.clear();
  word_width_ = 0;
}

void WordWrapper::end_line(std::string& shown) {
  end_word(shown);
  shown += '\n';
  column_ = 0;
  is_word_begun_ = false;
  if (std::exchange(line_start_, {}) == kCodeFence) is_in_fence_ = !is_in_fence_;
}

std::string WordWrapper::push(std::string_view text) {
  std::string shown;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    const utf8::Character next = utf8::first(text);
    length = next.length;
    if (next.code == '\x1b') {
      length = std::min(text.find('m'), text.size() - 1) + 1;
      word_ += text.substr(0, length);
    } else if (next.code == '\n') {
      end_line(shown);
    } else if (next.code == ' ' || next.code == '\t') {
      if (word_width_ > 0) end_word(shown);
      is_word_begun_ = false;
      spaces_ += text[0];
    } else {
      // Chinese and Japanese have no spaces, and may break before any character.
      const auto width = static_cast<size_t>(utf8proc_charwidth(static_cast<utf8proc_int32_t>(next.code)));
      if (width == 2 && word_width_ > 0) end_word(shown);
      if (width == 2) is_word_begun_ = false;
      if (line_start_.size() < kCodeFence.size()) line_start_ += text[0];
      word_ += text.substr(0, length);
      word_width_ += width;
      if (is_in_fence_ || is_word_begun_ || word_width_ > columns_) {
        end_word(shown);
        is_word_begun_ = true;
      }
    }
  }
  return shown;
}

std::string WordWrapper::finish() {
  std::string shown;
  end_word(shown);
  return shown;
}

}  // namespace infer
