#include "base/memory.h"

#include <cstdint>

#include "base/bulk_allocator.h"
#include "base/pages.h"

namespace infer {

Buffer::Buffer(size_t bytes) {
  const size_t usable = round_up(bytes, memory_page_bytes());
  const size_t alignment = usable >= kHugePageBytes ? kHugePageBytes : memory_page_bytes();
  const size_t allocated = usable + alignment;  // leaves at least a page after the aligned part
  std::byte* start = pages::allocate(allocated);
  if (start == nullptr) throw OutOfMemory("cannot allocate {}: {}", human_bytes(bytes), last_system_error());
  const size_t skipped = -reinterpret_cast<uintptr_t>(start) % alignment;
  start_ = {start + skipped, Release{{start, allocated}}};
  pages::forbid({data() + usable, memory_page_bytes()});
  if (alignment == kHugePageBytes) pages::prefer_huge({data(), usable});
}

void Buffer::Release::operator()(void* /*aligned*/) const { pages::release(allocated); }

std::align_val_t alignment_for(size_t bytes) { return std::align_val_t{bytes >= kHugePageBytes ? kHugePageBytes : 16}; }

void* allocate_bulk(size_t bytes) {
  void* start = operator new(bytes, alignment_for(bytes));
  if (bytes >= kHugePageBytes) pages::prefer_huge({static_cast<std::byte*>(start), bytes});
  return start;
}

}  // namespace infer
