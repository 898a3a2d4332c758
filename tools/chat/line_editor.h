// Reading a message from the terminal, with libedit or the Windows console: editing, history, and several lines.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace infer::cli {

class LineEditor {
 public:
  /// Gives each longer text that `typed` may become. The Windows console completes nothing.
  using Completer = std::function<std::vector<std::string>(const std::string& typed)>;

  /// Takes over the terminal until it is destroyed.
  explicit LineEditor(const Completer& completer);
  ~LineEditor();

  struct Entry {
    std::string text;
    bool is_literal = false;  ///< it starts with several pasted lines, so it is neither a command nor a block
  };

  /// Nothing after Ctrl-D. Ctrl-C drops what was typed, and gives an empty text.
  std::optional<Entry> read();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace infer::cli
