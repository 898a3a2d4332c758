// The flags that choose threads, a device and the cache.
#pragma once

#include <string>

#include "infer/engine.h"
#include "tools/flags.h"

namespace infer::cli {

void add_isa_flag(Flags& flags, std::string& isa);
void add_machine_flags(Flags& flags, EngineOptions& options);

/// "cpu (avx2)" or "reference".
std::string backend_name(const EngineOptions& resolved);

}  // namespace infer::cli
