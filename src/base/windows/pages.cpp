#include "base/pages.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/windows/win32.h"

namespace infer {
namespace {

std::byte* unless_failed(void* start) {
  win32::succeeded(start != nullptr);
  return static_cast<std::byte*>(start);
}

void* start_of(std::span<const std::byte> range) { return const_cast<std::byte*>(range.data()); }

}  // namespace

std::byte* pages::allocate(size_t bytes) {
  return unless_failed(VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void pages::release(std::span<std::byte> allocated) { VirtualFree(allocated.data(), 0, MEM_RELEASE); }

void pages::forbid(std::span<std::byte> range) { VirtualFree(range.data(), range.size(), MEM_DECOMMIT); }

void pages::prefer_huge(std::span<const std::byte> /*range*/) {}  // they need a privilege that users do not have

const std::byte* pages::map(const Descriptor& file, size_t bytes) {
  const Descriptor section =
      win32::owned(CreateFileMappingW(win32::handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
  return section ? unless_failed(MapViewOfFile(win32::handle_of(section), FILE_MAP_READ, 0, 0, bytes)) : nullptr;
}

void pages::unmap(std::span<const std::byte> mapped) { UnmapViewOfFile(mapped.data()); }

// Unlocking what is not locked takes it out of the working set.
void pages::forget(std::span<const std::byte> range) { VirtualUnlock(start_of(range), range.size()); }

void expect_scattered_reads(std::span<const std::byte> /*range*/) {}

void request_pages(std::span<const std::byte> range) {
  WIN32_MEMORY_RANGE_ENTRY entry = {start_of(range), range.size()};
  if (!range.empty()) PrefetchVirtualMemory(GetCurrentProcess(), 1, &entry, 0);
}

size_t memory_page_bytes() { return 4096; }

void discard_memory(std::span<std::byte> part) {
  if (part.empty()) return;
  VirtualAlloc(part.data(), round_up(part.size(), memory_page_bytes()), MEM_RESET, PAGE_READWRITE);
  pages::forget(part);
}

// A process may lock only a little less than its least working set.
bool lock_in_memory(std::span<const std::byte> bytes) {
  const size_t more = bytes.size() + 2 * memory_page_bytes();
  SIZE_T least = 0;
  SIZE_T most = 0;
  return win32::succeeded(GetProcessWorkingSetSize(GetCurrentProcess(), &least, &most) &&
                          SetProcessWorkingSetSize(GetCurrentProcess(), least + more, most + more) &&
                          VirtualLock(start_of(bytes), bytes.size()));
}

void keep_little_freed_memory() {}

void return_freed_memory() {}

}  // namespace infer
