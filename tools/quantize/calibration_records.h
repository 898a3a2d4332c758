// The records of a data set, in the shapes in which they are published.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/batch/records.h"

namespace infer::cli {

/// What the flags say of the file's form.
struct TextForm {
  std::string encoding;
  std::string format = "auto";  ///< as in InputOptions
  CsvDialect dialect;

  bool says_table() const { return format == "csv" || format == "tsv" || dialect != CsvDialect(); }
  bool operator==(const TextForm&) const = default;
};

/// Gives nothing, and consumes nothing, if the file is a plain text. Of a large file, some records from all over it are
/// given. Throws if one of those is bad.
std::optional<std::vector<Record>> read_data_set(TextReader& reader, const TextForm& form);

/// A record that `batch` could read, with only what goes into the model's template.
struct Example {
  Record request;
  std::string answer;  ///< to its prompt, if the data set has one
};

/// Nothing if the record has neither a prompt nor messages. Images are left out.
std::optional<Example> example_in(const Record& record);

/// The record's `text` or `content`, or else all of its texts, each on a line.
std::string plain_text_in(const Json& fields);

}  // namespace infer::cli
