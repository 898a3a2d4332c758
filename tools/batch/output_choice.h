// Whether a batch writes JSON lines or a table, and with which columns.
#pragma once

#include "tools/batch/output_table.h"

namespace infer::cli {

/// A table without columns if `format`, or for "auto" the output's name, asks for one. Throws a UsageError for the name
/// of a workbook, unless that is an earlier run's output.
std::optional<OutputTable> wanted_table(const std::string& format, const std::string& output);

/// A file is read once more for this. Of a pipe only the first record is known, which `records` then gives again.
void add_columns(OutputTable& table, const std::string& input, const std::string& encoding, InputOptions options,
                 Records& records);

}  // namespace infer::cli
