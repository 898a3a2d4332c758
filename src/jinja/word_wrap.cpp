#include "jinja/word_wrap.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "jinja/strings.h"
#include "jinja/unicode.h"

namespace infer::jinja {
namespace {

/// One line of the input. Positions count characters. A chunk is a run of blanks, a dash, or a word up to a hyphen.
class Paragraph {
 public:
  Paragraph(Budget& budget, Text text, const Wrapping& wrapping)
      : lease_(budget), text_(std::move(text)), wrapping_(wrapping) {
    budget.spend(4 * text_.size());
    lease_.add(32 * text_.size());
    for (const unicode::Character next : unicode::Characters(text_.view())) {
      codes_ += next.code;
      offsets_.push_back(next.begin);
    }
    offsets_.push_back(text_.size());
    for (size_t i = 1; i <= codes_.size(); ++i) {
      if (i == codes_.size() || starts_chunk(i)) chunk_ends_.push_back(i);
    }
  }

  void write(TextBuilder& out, const Text& line_break) const {
    bool any = false;
    for (size_t begin = 0; begin < codes_.size();) {
      if (any && is_white(begin, chunk_end(begin))) begin = chunk_end(begin);
      const auto [last_chunk, end] = fit(begin);
      const size_t kept = is_white(last_chunk, end) ? last_chunk : end;
      if (kept > begin) {
        if (std::exchange(any, true)) out.append(line_break);
        out.append(text_.part(offsets_[begin], offsets_[kept]));
      }
      begin = end;
    }
  }

 private:
  char32_t at(size_t i) const { return i < codes_.size() ? codes_[i] : 0; }
  bool is_blank(size_t i) const { return at(i) == ' ' || at(i) == '\t'; }
  bool is_letter(size_t i) const { return unicode::is_word(at(i)) && !unicode::is_decimal(at(i)); }
  size_t chunk_end(size_t i) const { return *std::ranges::upper_bound(chunk_ends_, i); }

  bool is_white(size_t begin, size_t end) const {
    const auto visible = std::find_if_not(codes_.begin() + begin, codes_.begin() + end, unicode::is_space);
    lease_.budget().spend(visible - (codes_.begin() + begin));
    return visible == codes_.begin() + end;
  }

  /// Whether two or more hyphens between words begin here.
  bool starts_dash(size_t i) const {
    const bool after_word =
        unicode::is_word(at(i - 1)) || std::u32string_view(U"!\"'&.,?").find(at(i - 1)) != codes_.npos;
    return after_word && at(i) == '-' && at(i + 1) == '-' && unicode::is_word(at(codes_.find_first_not_of('-', i)));
  }

  bool starts_chunk(size_t i) const {
    if (is_blank(i) != is_blank(i - 1)) return true;
    if (!wrapping_.break_on_hyphens) return false;
    if (at(i - 1) != '-' || at(i) == '-') return starts_dash(i);
    if (at(i - 2) == '-') return starts_dash(codes_.find_last_not_of('-', i - 1) + 1);
    const bool letters_before = is_letter(i - 2) && (is_letter(i - 3) || (at(i - 3) == '-' && is_letter(i - 4)));
    return letters_before && is_letter(i) && is_letter(at(i + 1) == '-' ? i + 2 : i + 1);
  }

  /// Where the last chunk of the line at `begin` starts, and where it ends.
  std::pair<size_t, size_t> fit(size_t begin) const {
    const auto width = static_cast<size_t>(wrapping_.width);
    size_t last_chunk = begin;
    size_t end = begin;
    while (end < codes_.size() && chunk_end(end) - begin <= width) last_chunk = std::exchange(end, chunk_end(end));
    if (end == codes_.size() || chunk_end(end) - end <= width) return {last_chunk, end};
    if (!wrapping_.break_long_words) return {last_chunk, end == begin ? chunk_end(end) : end};

    const auto piece = std::u32string_view(codes_).substr(end, begin + width - end);
    const size_t hyphen = wrapping_.break_on_hyphens ? piece.rfind('-') : piece.npos;
    return {end, end + (hyphen != piece.npos && piece.find_first_not_of('-') < hyphen ? hyphen + 1 : piece.size())};
  }

  Budget::Lease lease_;
  Text text_;
  Wrapping wrapping_;
  std::u32string codes_;
  std::vector<size_t> offsets_;
  std::vector<size_t> chunk_ends_;
};

}  // namespace

Text word_wrap(Budget& budget, const Text& text, const Wrapping& wrapping, const Text& line_break) {
  if (wrapping.width < 1) throw Error("cannot wrap to a width of {}", wrapping.width);
  const auto lines = strings::split_lines(budget, text, false);
  TextBuilder out(budget);
  Text separator;
  for (const Value& line : lines->items()) {
    out.append(std::exchange(separator, line_break));
    Paragraph(budget, line.text(), wrapping).write(out, line_break);
  }
  return out.text();
}

}  // namespace infer::jinja
