// The flags that keep a mixture's experts on the CPU while the rest runs on a GPU.
#pragma once

#include "infer/engine.h"
#include "tools/flags/flags.h"

namespace infer::cli {

/// --cpu-moe, --n-cpu-moe and llama.cpp's -ot.
void add_expert_flags(Flags& flags, EngineOptions& options);

/// For -v, since a pattern does not show which layers it matches.
void log_expert_layers(const EngineOptions& options, size_t layers);

}  // namespace infer::cli
