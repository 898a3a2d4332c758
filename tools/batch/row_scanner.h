// Splitting one row of a table into cells.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "base/strings.h"
#include "tools/batch/records.h"

namespace infer::cli {

/// In a table of one column, nothing separates.
constexpr char kNoSeparator = '\n';
/// The last of so many cells takes the rest of its line.
constexpr size_t kMostCells = 1 << 16;

struct Row {
  std::vector<std::string> cells;
  size_t end = 0;  ///< of its last line
  bool has_open_quote = false;

  size_t filled() const { return cells.size() - std::ranges::count(cells, ""); }
};

/// Splits a row without consuming it. `peek` gives the byte at an offset.
class RowScanner {
 public:
  RowScanner(std::function<int(size_t)> peek, char separator) : peek_(std::move(peek)), separator_(separator) {}

  Row scan() {
    for (;; ++row_.end) {
      if (row_.cells.size() + 1 == kMostCells) separator_ = kNoSeparator;
      skip_spaces(row_.end);
      if (peek_(row_.end) != '"' || !read_quoted()) read_plain();
      if (peek_(row_.end) != separator_ || separator_ == kNoSeparator || row_.end >= kLongestRecord)
        return std::move(row_);
    }
  }

 private:
  void skip_spaces(size_t& at) const {
    while (at < kLongestRecord && peek_(at) == ' ') ++at;
  }

  bool ends_cell(size_t at) const {
    const int next = peek_(at);
    return next == separator_ || next == '\n' || next == TextReader::kEnd || at >= kLongestRecord;
  }

  void read_plain() {
    std::string cell;
    while (!ends_cell(row_.end)) cell += static_cast<char>(peek_(row_.end++));
    row_.cells.emplace_back(trimmed(cell));
  }

  /// False if the cell only starts with a quotation, as in: "Hello," she said
  bool read_quoted() {
    std::string cell;
    size_t at = row_.end + 1;
    for (; peek_(at) != TextReader::kEnd && at < kLongestRecord; ++at) {
      if (peek_(at) == '"' && peek_(++at) != '"') {
        skip_spaces(at);
        if (!ends_cell(at)) {
          row_.has_open_quote |= cell.find('\n') != std::string::npos;
          return false;
        }
        row_.cells.push_back(std::move(cell));
        row_.end = at;
        return true;
      }
      cell += static_cast<char>(peek_(at));
    }
    row_.has_open_quote = true;
    return false;
  }

  std::function<int(size_t)> peek_;
  char separator_;
  Row row_;
};

/// A row that is one line.
inline Row split_line(std::string_view line, char separator) {
  const auto peek = [&](size_t at) {
    return at < line.size() ? static_cast<unsigned char>(line[at]) : TextReader::kEnd;
  };
  return RowScanner(peek, separator).scan();
}

}  // namespace infer::cli
