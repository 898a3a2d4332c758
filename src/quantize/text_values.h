// What a whole text has between two stages.
#pragma once

#include <optional>
#include <vector>

#include "quantize/saved_work.h"
#include "quantize/stage_runner.h"

namespace infer {

/// For each of its batches.
using TextValues = std::vector<BatchValues>;

/// All of them, or only one.
void save_values(const SavedWork& saved, std::string_view name, const TextValues& values, Encoding encoding,
                 std::optional<Value> only = {});
/// Adds to those that there are.
void load_values(const SavedWork& saved, std::string_view name, TextValues& values);

}  // namespace infer
