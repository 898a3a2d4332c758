#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/bulk_allocator.h"

namespace infer {

size_t memory_page_bytes() { return sysconf(_SC_PAGESIZE); }

Buffer::Buffer(size_t bytes) {
  const size_t usable = round_up(bytes, memory_page_bytes());
  const size_t alignment = usable >= kHugePageBytes ? kHugePageBytes : memory_page_bytes();
  const size_t mapped = usable + alignment;  // leaves at least a page after the aligned part
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw OutOfMemory("cannot allocate {}: {}", human_bytes(bytes), last_system_error());
  const size_t skipped = -reinterpret_cast<uintptr_t>(start) % alignment;
  start_ = {static_cast<std::byte*>(start) + skipped, Unmap{start, mapped}};
  mprotect(data() + usable, memory_page_bytes(), PROT_NONE);
#ifdef MADV_HUGEPAGE
  if (alignment == kHugePageBytes) madvise(data(), usable, MADV_HUGEPAGE);
#endif
}

std::align_val_t alignment_for(size_t bytes) { return std::align_val_t{bytes >= kHugePageBytes ? kHugePageBytes : 16}; }

void* allocate_bulk(size_t bytes) {
  void* start = operator new(bytes, alignment_for(bytes));
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePageBytes) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return start;
}

void discard_memory(std::span<std::byte> part) {
#ifdef __APPLE__
  constexpr int kAdvice = MADV_FREE;
#else
  constexpr int kAdvice = MADV_DONTNEED;
#endif
  if (!part.empty()) madvise(part.data(), part.size(), kAdvice);
}

void Buffer::Unmap::operator()(void* /*aligned*/) const { munmap(start, bytes); }

}  // namespace infer
