// Large buffers, and the arithmetic of their sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>

#include "base/error.h"

namespace infer {

/// The system or a GPU has refused memory.
struct OutOfMemory : Error {
  using Error::Error;
};

/// Does the work, and gives false if it stopped for lack of memory.
bool has_memory_for(const auto& work) {
  try {
    work();
    return true;
  } catch (const OutOfMemory&) {
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

/// Zeroed, page-aligned memory that costs nothing until it is touched, in huge pages if it is large.
/// An inaccessible page follows it.
class Buffer {
 public:
  Buffer() : start_(nullptr, Release()) {}
  explicit Buffer(size_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(start_.get());
  }

 private:
  struct Release {
    std::span<std::byte> allocated;
    void operator()(void* aligned) const;
  };
  std::unique_ptr<void, Release> start_;
};

/// Lets the system have the memory behind a part of a buffer, which starts at a page and has its last page to itself.
/// The content is lost.
void discard_memory(std::span<std::byte> part);

/// Reads the pages in, and keeps them until they are unmapped. False, with errno set, if the system does not allow it.
bool lock_in_memory(std::span<const std::byte> bytes);

/// glibc keeps freed memory in each of its many arenas, so work on different threads would add up without these.
void keep_little_freed_memory();
void return_freed_memory();

size_t memory_page_bytes();
constexpr size_t kHugePageBytes = 2 << 20;

constexpr size_t divide_up(size_t count, size_t step) { return (count + step - 1) / step; }
constexpr size_t round_up(size_t count, size_t step) { return divide_up(count, step) * step; }
constexpr uint64_t left_after(uint64_t whole, uint64_t taken) { return whole > taken ? whole - taken : 0; }

}  // namespace infer
