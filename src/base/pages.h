// The system's virtual memory, as buffers and mapped files use it. A failure sets errno.
#pragma once

#include <cstddef>
#include <span>

#include "base/descriptor.h"

namespace infer::pages {

/// Zeros that take no memory until they are touched, or null. Windows counts them against its commit limit at once.
std::byte* allocate(size_t bytes);
void release(std::span<std::byte> allocated);
/// Touching it is then a crash.
void forbid(std::span<std::byte> range);
void prefer_huge(std::span<const std::byte> range);

/// For reading, or null. The file may be closed afterwards.
const std::byte* map(const Descriptor& file, size_t bytes);
void unmap(std::span<const std::byte> mapped);
/// Takes whole pages of a map out of the process's memory.
void forget(std::span<const std::byte> range);

}  // namespace infer::pages
