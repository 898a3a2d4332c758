// From a record's answer to its line of output: JSON, in our form or OpenAI's, or a table's row.
#pragma once

#include "api/openai/response.h"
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
  std::string result(const Label& label, Json completion, uint64_t seed) const;
  std::string error(const Label& label, std::string_view message) const;

  /// What a line that an earlier run wrote is to the record with this label.
  enum class Earlier { damaged, another_records, error, answer, answer_with_thinking };
  Earlier judge(std::string_view line, const Label& label) const;
  /// The length of the first line, or 0 if the text ends within it.
  size_t first_length(std::string_view text) const;

  std::optional<OutputTable> table;
};

}  // namespace infer::cli
