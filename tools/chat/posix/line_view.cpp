#include "tools/chat/posix/line_view.h"

#include <algorithm>
#include <cwchar>
#include <span>
#include <vector>

#include "base/format.h"
#include "base/terminal.h"
#include "base/utf8.h"
#include "tools/chat/typing.h"

namespace infer::cli {
namespace {

struct Glyph {
  std::string text;
  size_t width;
};

Glyph glyph_of(wchar_t code) {
  if (code == '\t') return {"    ", 4};
  if (code < ' ' || code == 0x7f) return {{'^', static_cast<char>(code ^ 0x40)}, 2};
  const int width = wcwidth(code);
  Glyph glyph{"", width < 0 ? 1 : static_cast<size_t>(width)};
  utf8::append(glyph.text, width < 0 ? utf8::kReplacement : code);
  return glyph;
}

}  // namespace

void LineView::draw(std::wstring_view text, size_t cursor) { show(text, cursor, Terminal::size().rows); }

void LineView::finish(std::wstring_view text, std::string_view suffix) {
  show(text, text.size(), SIZE_MAX);
  Terminal::write(str("{}\n", suffix));
  forget();
}

void LineView::show(std::wstring_view text, size_t cursor, size_t most_rows) {
  const size_t columns = Terminal::size().columns;
  std::vector<std::string> rows = {std::string(kPrompt)};
  size_t column = kPrompt.size();
  Place place;
  for (size_t at = 0; at <= text.size(); ++at) {
    const bool ends_line = at == text.size() || text[at] == '\n';
    const Glyph glyph = ends_line ? Glyph{"", at == cursor ? size_t{1} : 0} : glyph_of(text[at]);
    if (column + glyph.width > columns) {
      rows.emplace_back();
      column = 0;
    }
    if (at == cursor) place = {rows.size() - 1, column};
    rows.back() += glyph.text;
    column += glyph.width;
    if (ends_line && at < text.size()) column = rows.emplace_back(kIndent).size();
  }
  const size_t count = std::min(rows.size(), most_rows);
  const size_t first = std::max(place.row + 1, count) - count;
  place.row -= first;
  const std::string frame = join(std::span(rows).subspan(first, count), "\n");

  const bool is_at_end = cursor == text.size();
  if (frame == shown_ && place == cursor_) return;
  if (is_at_end && cursor_is_at_end_ && frame.starts_with(shown_)) {
    Terminal::write(frame.substr(shown_.size()));
  } else if (!Terminal::takes_escapes()) {
    if (frame != shown_) Terminal::write("\n" + frame);
  } else {
    const auto move = [](size_t steps, char direction) { return steps == 0 ? "" : str("\x1b[{}{}", steps, direction); };
    Terminal::write(str("{}\r\x1b[J{}", move(cursor_.row, 'A'), frame) +
                    (is_at_end ? "" : move(count - 1 - place.row, 'A') + "\r" + move(place.column, 'C')));
  }
  shown_ = frame;
  cursor_ = place;
  cursor_is_at_end_ = is_at_end;
}

}  // namespace infer::cli
