// Shows the message being edited. libedit's own drawing loses the cursor's place among wide characters.
#pragma once

#include <string>
#include <string_view>

namespace infer::cli {

class LineView {
 public:
  /// Shows as much around the cursor as fits the screen.
  void draw(std::wstring_view text, size_t cursor);
  /// Shows all of it, and leaves it behind on the screen.
  void finish(std::wstring_view text, std::string_view suffix = "");
  /// Something else was written, so the next drawing starts anew where the cursor is.
  void forget() { *this = {}; }

 private:
  struct Place {
    size_t row = 0;
    size_t column = 0;

    bool operator==(const Place&) const = default;
  };

  void show(std::wstring_view text, size_t cursor, size_t most_rows);

  std::string shown_;
  Place cursor_;
  bool cursor_is_at_end_ = true;
};

}  // namespace infer::cli
