#include "tools/batch/output_choice.h"

#include <filesystem>

#include "base/error.h"
#include "base/strings.h"
#include "tools/batch/journal.h"

namespace infer::cli {

std::optional<OutputTable> wanted_table(const std::string& format, const std::string& output) {
  const std::string kind =
      format != "auto" ? "." + format : lower_case(std::filesystem::path(output).extension().string());
  if (kind == ".csv" || kind == ".tsv") return OutputTable{.delimiter = kind == ".csv" ? "," : "\t"};
  const bool is_workbook = kind == ".xlsx" || kind == ".xls" || kind == ".ods" || kind == ".numbers";
  if (is_workbook && !std::filesystem::exists(Journal::state_path(output)))
    throw UsageError("a batch writes no {} workbook; name the output .csv, which spreadsheets open", kind);
  return std::nullopt;
}

void add_columns(OutputTable& table, const std::string& input, const std::string& encoding, InputOptions options,
                 Records& records) {
  if (input != "-" && std::filesystem::is_regular_file(input)) {
    TextReader reader(input, TextReader::Form::prose, encoding);
    options.note = InputOptions().note;
    const Records all = read_records(reader, options);
    while (const std::optional<Record> record = all()) table.make_room_for(*record, options.fields);
  } else if (std::optional<Record> first = records()) {
    table.make_room_for(*first, options.fields);
    records = [first = std::move(first), rest = records]() mutable {
      return first ? std::exchange(first, std::nullopt) : rest();
    };
  }
  if (table.inputs.empty()) table.inputs = options.fields.needed();
}

}  // namespace infer::cli
