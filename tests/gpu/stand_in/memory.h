// A stand-in's memory. It starts as NaN and ends at an inaccessible page, and once freed it is never used again.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

#include "tests/gpu/stand_in/workgroup.h"

namespace stand_in {

constexpr size_t kPage = 4096;

inline size_t whole_pages(size_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

inline std::span<char> allocate(size_t bytes) {
  require(bytes > 0, "an allocation is empty");
  bytes = (bytes + 15) / 16 * 16;
  auto* pages =
      static_cast<char*>(mmap(nullptr, whole_pages(bytes) + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, whole_pages(bytes), PROT_READ | PROT_WRITE);
  char* const start = pages + whole_pages(bytes) - bytes;
  std::memset(start, 0xff, bytes);
  return {start, bytes};
}

/// A kernel that still has these addresses crashes.
inline void release(std::span<char> memory) {
  const size_t bytes = whole_pages(memory.size());
  void* const gone =
      mmap(memory.data() + memory.size() - bytes, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  require(gone != MAP_FAILED, "memory cannot be freed");
}

/// A number from the environment, with which a test changes the device.
inline long setting(const char* name, long otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtol(value, nullptr, 10) : otherwise;
}

}  // namespace stand_in
