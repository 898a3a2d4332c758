// Breaking text into lines, at the places that Python's textwrap chooses.
#pragma once

#include <cstdint>

#include "jinja/text.h"

namespace infer::jinja {

struct Wrapping {
  int64_t width;  ///< in characters
  bool break_long_words;
  bool break_on_hyphens;
};

Text word_wrap(Budget& budget, const Text& text, const Wrapping& wrapping, const Text& line_break);

}  // namespace infer::jinja
