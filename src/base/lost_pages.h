// Which mapped files have had a page that could not be read. One model's loss must not fail a server's other models.
#pragma once

#include <cstddef>
#include <span>

#include "base/descriptor.h"

namespace infer::lost_pages {

void add_map(std::span<const std::byte> bytes, FileId file);
/// What it has lost goes with it.
void remove_map(std::span<const std::byte> bytes);

/// For a signal handler that lets the process go on. An address that is in no known map counts against every file.
void note(const void* address);
bool has_any(FileId file);

}  // namespace infer::lost_pages
