// Where the program keeps prompts on disk, and the flag for that.
#pragma once

#include <string>

#include "infer/engine.h"
#include "tools/flags/flags.h"

namespace infer::cli {

/// Empty if the user has no home.
std::string disk_cache_folder();

void add_disk_cache_flag(Flags& flags, EngineOptions& options, bool is_on_by_default);

}  // namespace infer::cli
