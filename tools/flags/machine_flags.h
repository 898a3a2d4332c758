// The flags that choose threads, a device, the KV cache, and where the weights are kept.
#pragma once

#include <string>

#include "infer/engine.h"
#include "library/residence.h"
#include "tools/flags/flags.h"

namespace infer::cli {

void add_isa_flag(Flags& flags, std::string& isa);
void add_device_flag(Flags& flags, std::string& device);
void add_machine_flags(Flags& flags, EngineOptions& options, Residence& residence);

/// "cpu (avx2)" or "reference".
std::string backend_name(const EngineOptions& resolved);

}  // namespace infer::cli
