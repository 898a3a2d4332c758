// The self-test as a table, which `infer bench --report` prints too.
#pragma once

#include <optional>
#include <string>

#include "backend/gpu.h"

namespace infer::cli {

/// Of a GPU, whose copy rate it gives, or else of the CPU. With `is_brief`, only the checks that fail have a line.
/// Throws if there are any.
std::optional<double> print_selftest(const std::optional<GpuInfo>& gpu, const std::string& isa, bool is_brief);

}  // namespace infer::cli
