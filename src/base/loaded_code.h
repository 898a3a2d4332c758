// The machine code that this process runs, for telling one build from another.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace infer {

/// The code and constants of the program or library that holds infer, and of the math library, as they are in memory.
std::vector<std::span<const std::byte>> loaded_code();

}  // namespace infer
