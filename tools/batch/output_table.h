// A batch's output as a table for a spreadsheet: the input's columns, and then the answer's.
#pragma once

#include "infer/chat.h"
#include "tools/batch/records.h"

namespace infer::cli {

/// Its columns are fixed before the first row. A state file holds them, so that a resumed run keeps them.
struct OutputTable {
  /// Adds the columns that a record calls for.
  void make_room_for(const Record& record, const PromptFields& prompt);
  void add_keys_of(const AnswerFormat& format);

  /// It starts with a byte-order mark, without which Excel does not read UTF-8.
  std::string header() const;
  /// `start` is the record's start_of_row(), and `result` its plain line. Throws if that has a part with no column.
  std::string row(const std::string& start, const Json& result) const;
  /// Warns of the first field that has no column.
  std::string start_of_row(const Record& record) const;
  bool is_error(std::string_view row) const;

  std::string delimiter = ",";
  std::vector<std::string> inputs;
  std::vector<std::string> keys;    ///< of the answers' schemas
  std::vector<std::string> extras;  ///< further keys of a plain line
  mutable bool has_warned = false;
};

}  // namespace infer::cli
