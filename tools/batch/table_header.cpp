#include "tools/batch/table_header.h"

#include <cctype>

#include "base/error.h"

namespace infer::cli {
namespace {

constexpr size_t kMostLinesAbove = 20;
constexpr size_t kLongestHeader = 4 << 20;

/// The line split in the way that gives the most columns, if that names all of `columns`.
std::optional<Header> as_header(std::string_view line, char usual, const std::vector<std::string>& columns) {
  if (line.size() > kLongestHeader) return std::nullopt;
  std::optional<Header> best;
  for (const char separator : {kNoSeparator, usual, ',', '\t', ';', '|'}) {
    Row row = split_line(line, separator);
    for (std::string& cell : row.cells) cell = field_name(cell);
    const auto is_named = [&](const std::string& column) {
      return std::ranges::count(row.cells, field_name(column)) > 0;
    };
    if (std::ranges::all_of(columns, is_named) && (!best || row.cells.size() > best->row.cells.size()))
      best = {row, separator};
  }
  return best;
}

bool has_only_names(const Header& header) {
  const auto in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return std::ranges::all_of(header.row.cells,
                             [&](const std::string& cell) { return std::ranges::all_of(cell, in_name); });
}

/// Whether the next row after this place has a cell for each of the header's.
bool has_row_below(TextReader& reader, size_t end, const Header& header) {
  while (reader.peek(end) == '\n') ++end;
  const Row row = RowScanner([&](size_t at) { return reader.peek(end + at); }, header.separator).scan();
  return row.cells.size() >= header.row.filled();
}

/// In a file that may be plain text, a sentence such as "Sort these: cat,prompt,dog" must not pass for a header.
bool is_surely_header(TextReader& reader, size_t end, const Header& header) {
  if (header.row.filled() == 1) return header.lines_above == 0;
  return (header.lines_above == 0 || has_only_names(header)) && has_row_below(reader, end, header);
}

/// Several single words, with a row below them.
bool starts_like_table(TextReader& reader) {
  const size_t end = line_end(reader);
  const std::string_view line = reader.ready().substr(0, end);
  if (line.find(' ') != std::string_view::npos) return false;
  const std::optional<Header> header = as_header(line, ',', {});
  return header && header->row.filled() > 1 && has_only_names(*header) && has_row_below(reader, end, *header);
}

}  // namespace

std::optional<Header> find_header(TextReader& reader, const std::string& format,
                                  const std::vector<std::string>& columns) {
  const bool is_table = format != "auto" || columns.size() > 1;
  std::optional<Header> found;
  size_t start = 0;
  for (size_t above = 0; above <= kMostLinesAbove; ++above) {
    // Plain prompts from a slow pipe are answered as they come, without waiting for twenty lines.
    if (!is_table && above > 0 && reader.ready().find('\n', start) == std::string_view::npos) break;
    const size_t end = line_end(reader, start);
    const bool is_blank = trimmed(reader.ready().substr(start, end - start)).empty();
    std::optional<Header> header =
        as_header(reader.ready().substr(start, end - start), format == "tsv" ? '\t' : ',', columns);
    if (header) header->lines_above = above;
    if (header && !((is_table && !found) || is_surely_header(reader, end, *header))) header.reset();
    if (header && header->row.filled() > 1) return header;
    if (found && !is_blank) break;  // so a header of one column was no title
    if (!found) found = header;
    if (reader.peek(end) != '\n') break;
    start = end + 1;
  }
  if (found || (format == "auto" && !starts_like_table(reader))) return found;
  throw Error(
      "{} has no header with the column{} {}; it starts with {}. Name the columns with --prompt-template, or add "
      "--input-format text",
      reader.name(), columns.size() > 1 ? "s" : "", join(columns, ", "),
      quote(reader.ready().substr(0, reader.ready().find('\n'))));
}

}  // namespace infer::cli
