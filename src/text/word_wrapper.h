// Breaking lines between words for a terminal, as the text arrives.
#pragma once

#include <string>
#include <string_view>

namespace infer {

/// The text is UTF-8, with ANSI escapes for styles. Lines in a Markdown code fence stay whole, so that they can be
/// copied. The result does not depend on how the text is divided among the calls, if they cut no character or escape.
class WordWrapper {
 public:
  explicit WordWrapper(size_t columns) : columns_(columns) {}

  /// The text that can be shown. A word is held back until it ends.
  std::string push(std::string_view text);
  std::string finish();

 private:
  void end_word(std::string& shown);
  void end_line(std::string& shown);

  size_t columns_;
  size_t column_ = 0;  ///< after what was shown
  std::string spaces_;
  std::string word_;
  size_t word_width_ = 0;
  bool is_word_begun_ = false;  ///< on the screen, since it is wider than a line
  std::string line_start_;      ///< its first few characters that are no blanks
  bool is_in_fence_ = false;
};

}  // namespace infer
