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
  Buffer() = default;
  explicit Buffer(size_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(start_.get());
  }

 private:
  struct Unmap {
    void* start;
    size_t bytes;
    void operator()(void* aligned) const;
  };
  std::unique_ptr<void, Unmap> start_;
};

/// Lets the system have the memory behind a part of a buffer, which starts at a page and has its last page to itself.
/// The content is lost.
void discard_memory(std::span<std::byte> part);

size_t memory_page_bytes();
constexpr size_t kHugePageBytes = 2 << 20;

constexpr size_t divide_up(size_t count, size_t step) { return (count + step - 1) / step; }
constexpr size_t round_up(size_t count, size_t step) { return divide_up(count, step) * step; }
constexpr uint64_t left_after(uint64_t whole, uint64_t taken) { return whole > taken ? whole - taken : 0; }

}  // namespace infer
