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

struct Record {
  size_t line;          ///< where it starts
  Json fields;          ///< an object; or if the record is bad, its text
  std::string error;    ///< why it is bad
  bool is_row = false;  ///< of a table, so that all its fields are texts
  /// If the fields have numbers that Json would round or respell: a copy with those as texts.
  Json with_long_numbers;
  Json in_version_one;             ///< of a good row: see version_one.h
  std::vector<std::string> cells;  ///< all of a row's

  const Json& exact_fields() const { return with_long_numbers.is_null() ? fields : with_long_numbers; }
};

/// Gives the next record, or nothing at the end.
using Records = std::function<std::optional<Record>()>;

/// Is told of a guess that the user should know of.
using Note = std::function<void(std::string_view)>;

/// The fields that a prompt is made of. A line of plain text stands for the one that is needed.
struct PromptFields {
  std::vector<std::string> names = {"prompt"};
  bool has_template = false;
  std::vector<std::string> optional;  ///< those of the names that the template can do without
  std::vector<std::string> images;    ///< the fields that name a record's images
  bool has_settings = true;           ///< or else all other fields are data

  bool is_optional(const std::string& name) const;
  /// Those that an input must have, or all if it may lack any.
  std::vector<std::string> needed() const;
  /// Fields that an input may have in place of those.
  std::vector<std::string> stand_ins() const;

  /// `name` is as field_name() gives it.
  bool has(std::string_view name) const;
};

/// How a table is written, in the terms of Python's csv module.
struct CsvDialect {
  static constexpr int kNone = -2;  ///< equals no byte, nor the end

  int delimiter = kNone;  ///< none in a table of one column, or until its header is found
  int quote = '"';
  int escape = kNone;
  bool is_padded = false;  ///< the spaces around a cell are no part of it

  bool operator==(const CsvDialect&) const = default;
};

struct InputOptions {
  std::string format = "auto";  ///< text, jsonl, csv or tsv; auto tells from the name and the first line
  CsvDialect dialect;
  PromptFields fields;
  /// Is told the names of a table's columns, as they are written.
  std::function<void(const std::vector<std::string>&)> on_header = [](const auto& /*names*/) {};
  Note note = [](std::string_view /*note*/) {};
};

/// As in InputOptions: auto unless the extension tells.
std::string format_by_name(const std::string& path);

/// The reader must outlive the result. Both throw where the form that was guessed turns out to be in doubt.
Records read_records(TextReader& reader, InputOptions options);

/// How field names are compared: "Product Name" is "product_name".
std::string field_name(std::string_view name);
/// Null if it is absent.
const Json& field(const Json& fields, std::string_view name);
/// Whether the record is a request in OpenAI's batch format, whose fields are in its `body`.
bool is_openai_request(const Json& fields);

/// For the readers of each form: the end of the line that goes on at `ahead`, or kLongestRecord if that is nearer.
size_t line_end(TextReader& reader, size_t ahead = 0);
/// The next line, which is not consumed. It lasts until the reader reads on.
std::string_view peek_line(TextReader& reader);
/// Files that were joined have one at the start of each.
void skip_byte_order_mark(TextReader& reader);
/// Consumes the rest of a line.
void skip_line(TextReader& reader);
/// Consumes kLongestRecord bytes and the rest of their last line, as one bad record.
Record too_long(TextReader& reader);

}  // namespace infer::cli
