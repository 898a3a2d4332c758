// An allocator for large arrays.
#pragma once

#include <cstddef>
#include <new>

namespace infer {

/// For operator delete with alignment_for() the same size. It asks for huge pages if it is large.
void* allocate_bulk(size_t bytes);
std::align_val_t alignment_for(size_t bytes);

/// For vectors that are large and short-lived, whose small pages would take longer to fault in than to use.
template <class T>
struct BulkAllocator {
  using value_type = T;

  BulkAllocator() = default;
  template <class Other>
  explicit BulkAllocator(const BulkAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_bulk(count * sizeof(T))); }
  void deallocate(T* start, size_t count) { operator delete(start, alignment_for(count * sizeof(T))); }
  bool operator==(const BulkAllocator&) const = default;
};

}  // namespace infer
