// The records of a prompt file, whichever of its forms it has.
#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/text_reader.h"

namespace infer::cli {

/// A longer record is an error, which bounds the memory that a file without line ends can take.
constexpr size_t kLongestRecord = 32 << 20;

constexpr std::string_view kNotUtf8 = "the text is not UTF-8; save the file as UTF-8";

struct Record {
  size_t line;        ///< where it starts
  Json fields;        ///< an object; or if the record is bad, its text
  std::string error;  ///< why it is bad
};

/// Gives the next record, or nothing at the end.
using Records = std::function<std::optional<Record>()>;

/// Is told of a guess that the user should know of.
using Note = std::function<void(std::string_view)>;

/// `format` is text, jsonl, csv, tsv, or auto to tell from the name and the first lines. `columns` are the fields that
/// a prompt is made of; a line of plain text stands for any one field. The reader must outlive the result.
Records read_records(TextReader& reader, std::string format, const std::vector<std::string>& columns, const Note& note);

/// How field names are compared: "Product Name" is "product_name".
std::string field_name(std::string_view name);

/// For the readers of each form: the end of the line that goes on at `ahead`, or kLongestRecord if that is nearer.
size_t line_end(TextReader& reader, size_t ahead = 0);
/// Files that were joined have one at the start of each.
void skip_byte_order_mark(TextReader& reader);
/// Consumes the rest of a line.
void skip_line(TextReader& reader);
/// Consumes kLongestRecord bytes and the rest of their last line, as one bad record.
Record too_long(TextReader& reader);

}  // namespace infer::cli
