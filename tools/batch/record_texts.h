// The text of a record, for the commands that embed or rank it.
#pragma once

#include "tools/batch/requests.h"

namespace infer::cli {

/// What the template makes of it, or else its `prompt`, `text` or `input`. Throws if the record is bad.
std::string text_of(const Record& record, const PromptMaker& prompts, int64_t clock);

/// For texts that are given as flags.
Records records_of(std::vector<std::string> texts, const PromptFields& fields);

}  // namespace infer::cli
