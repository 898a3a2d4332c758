// The console edits each line and keeps the history. This joins the lines of one message.
#include "tools/chat/line_editor.h"

#include <cstdio>

#include "base/terminal.h"
#include "tools/chat/typing.h"

namespace infer::cli {

class LineEditor::State {
  Terminal terminal_;
};

LineEditor::LineEditor(const Completer& /*completer*/) : state_(std::make_unique<State>()) {}

LineEditor::~LineEditor() = default;

std::optional<LineEditor::Entry> LineEditor::read() {
  Entry entry;
  Terminal::write(kPrompt);
  while (true) {
    const std::optional<int> byte = Terminal::read_byte();
    Terminal::interrupted() = false;
    if (!byte || byte == EOF) {
      Terminal::write(byte ? "\n" : "^C\n");
      return byte ? std::nullopt : std::optional(Entry{});
    }
    if (byte == '\n') {
      const bool is_block = entry.text.starts_with(kBlockQuotes) && !entry.is_literal;
      if (Terminal::has_input()) {  // no one types so fast, so it is a paste
        entry.is_literal |= !is_block && entry.text.find('\n') == std::string::npos;
      } else if (!(is_block ? goes_on(entry.text) : entry.text.ends_with('\\'))) {
        return entry;
      } else if (!is_block) {
        entry.text.pop_back();
      }
      Terminal::write(kIndent);
    }
    entry.text += static_cast<char>(*byte);
  }
}

}  // namespace infer::cli
