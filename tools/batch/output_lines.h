// From a record's answer to its line of output: JSON, in our form or OpenAI's, or a row of a table or of a
// NumPy file.
#pragma once

#include "api/openai/response.h"
#include "infer/embedder.h"
#include "tools/batch/output_table.h"

namespace infer::cli {

/// All that a record's line needs besides its answer.
struct Label {
  enum class Form { plain, openai_chat, openai_text };

  /// `table` is the output's, if that is one.
  Label(const Record& record, size_t place, const std::optional<OutputTable>& table);

  size_t position;  ///< in the whole input, from 0
  size_t line;
  std::string id;  ///< as JSON, since a number may have more digits than Json keeps
  Form form = Form::plain;
  std::string start_of_row;
};

/// Each line has its line end.
struct OutputLines {
  /// `completion` is OpenAI's. Throws if a table has no column for a part of it.
  std::string result(const Label& label, const Json& completion, uint64_t seed) const;
  std::string embedding(const Label& label, std::span<const float> vector, const PreparedText& text) const;
  /// In OpenAI's form, from the JSON text of a response.
  static std::string response(const Label& label, std::string_view body);
  /// In a NumPy file, it is a row of NaN.
  std::string error(const Label& label, std::string_view message) const;

  /// Empty for JSON lines.
  std::string header() const;
  bool is_header(std::string_view line) const;

  /// What a line that an earlier run wrote is to the record with this label.
  enum class Earlier { damaged, another_records, error, answer, answer_with_thinking };
  Earlier judge(std::string_view line, const Label& label) const;
  /// The length of the first line, or 0 if the text ends within it. `is_start` says that the output starts with it.
  size_t first_length(std::string_view text, bool is_start) const;

  std::optional<OutputTable> table;
  size_t columns = 0;  ///< of a NumPy file, if it is one
};

}  // namespace infer::cli
