// Finding a table's header, and with it the delimiter. Nothing here consumes any text.
#pragma once

#include <optional>

#include "tools/batch/row_scanner.h"

namespace infer::cli {

/// Of titles and comments, above a header.
constexpr size_t kMostLinesAbove = 20;

struct Header {
  Row row;
  CsvDialect dialect;
  size_t start = 0;

  /// The cells, as field_name() gives them.
  std::vector<std::string> names() const;
};

/// The first line that names the prompt's fields, from the byte `start` on, with at most kMostLinesAbove above it.
std::optional<Header> header_within(TextReader& reader, const InputOptions& options, size_t start);

/// In a file that is known to be a table: the first line that names the prompt's fields. Throws if there is none, or if
/// the lines above it may be records, unless the user has `told` the format.
Header find_header(TextReader& reader, const InputOptions& options, bool is_told);

/// In a file that may be plain text: the first line, if that is a header. Throws if it could be either, or is a header
/// without the prompt's fields.
std::optional<Header> guess_header(TextReader& reader, const InputOptions& options);

/// Whether it has several columns, does not read like a sentence, and stands above a row as wide.
bool is_surely_header(TextReader& reader, const Header& header);
/// Whether the next line is such a header, and names the prompt's fields.
bool is_surely_header(TextReader& reader, const InputOptions& options);

}  // namespace infer::cli
