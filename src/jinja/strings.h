// Python's string algorithms, keeping the marks. Each takes time in proportion to its input and its result.
#pragma once

#include "base/strings.h"
#include "jinja/value.h"

namespace infer::jinja::strings {

/// Byte offsets, or kNowhere.
size_t find(std::string_view text, std::string_view needle, size_t from = 0);
size_t find_last(std::string_view text, std::string_view needle);

enum class Side { left, right, both };

/// `characters` is a string, or none for white space.
Text strip(Budget& budget, const Text& text, Side side, const Value& characters = None{});

/// At most `limit` cuts, all if negative, starting from one side. `separator` is a string, or none for white space.
Value split(Budget& budget, const Text& text, const Value& separator, int64_t limit, Side from);
std::shared_ptr<Sequence> split_lines(Budget& budget, const Text& text, bool keep_ends);

Text replace(Budget& budget, const Text& text, const Text& old, const Text& replacement, int64_t limit);

/// Adds `fill` on the given sides, up to `width` characters.
Text pad(Budget& budget, const Text& text, int64_t width, Side side, const Text& fill = Text::borrow(" "));

/// `title` starts a word after any character without case, as str.title does; `words` after a space, hyphen or
/// opening bracket, as Jinja's filter does.
enum class Casing { lower, upper, folded, swapped, capitalized, title, words };
Text recase(Budget& budget, const Text& text, Casing casing);

bool is_lower(Budget& budget, const Text& text);
bool is_upper(Budget& budget, const Text& text);
bool is_title(Budget& budget, const Text& text);

/// Markup, with the characters that HTML reserves replaced. Markup itself is left alone.
Text escape(Budget& budget, const Text& text);

}  // namespace infer::jinja::strings
