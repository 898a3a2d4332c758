#include "base/pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/files.h"
#include "base/memory.h"

namespace infer {
namespace {

/// POSIX wants a range to begin with a page.
std::span<std::byte> from_page_start(std::span<const std::byte> range) {
  const size_t before = reinterpret_cast<uintptr_t>(range.data()) % memory_page_bytes();
  return {const_cast<std::byte*>(range.data()) - before, before + range.size()};
}

void advise(std::span<const std::byte> range, int advice) {
  const std::span<std::byte> whole = from_page_start(range);
  if (!range.empty()) madvise(whole.data(), whole.size(), advice);
}

std::byte* unless_failed(void* start) { return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start); }

}  // namespace

std::byte* pages::allocate(size_t bytes) {
  return unless_failed(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void pages::release(std::span<std::byte> allocated) { munmap(allocated.data(), allocated.size()); }

void pages::forbid(std::span<std::byte> range) { mprotect(range.data(), range.size(), PROT_NONE); }

void pages::prefer_huge([[maybe_unused]] std::span<const std::byte> range) {
#ifdef MADV_HUGEPAGE
  advise(range, MADV_HUGEPAGE);
#endif
}

const std::byte* pages::map(const Descriptor& file, size_t bytes) {
  return unless_failed(mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.get(), 0));
}

void pages::unmap(std::span<const std::byte> mapped) { munmap(const_cast<std::byte*>(mapped.data()), mapped.size()); }

void pages::forget(std::span<const std::byte> range) { advise(range, MADV_DONTNEED); }

void expect_scattered_reads(std::span<const std::byte> range) {
  advise(range, MADV_RANDOM);
#ifdef MADV_NOHUGEPAGE
  advise(range, MADV_NOHUGEPAGE);
#endif
}

void request_pages(std::span<const std::byte> range) { advise(range, MADV_WILLNEED); }

size_t memory_page_bytes() { return sysconf(_SC_PAGESIZE); }

void discard_memory(std::span<std::byte> part) {
#ifdef __APPLE__
  advise(part, MADV_FREE);
#else
  advise(part, MADV_DONTNEED);
#endif
}

bool lock_in_memory(std::span<const std::byte> bytes) {
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
  }
  const std::span<std::byte> whole = from_page_start(bytes);
  return mlock(whole.data(), whole.size()) == 0;
}

void keep_little_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 2 << 20);
#endif
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace infer
