// Computing the rows of a tensor on several threads.
#pragma once

#include "base/memory.h"
#include "base/thread_pool.h"
#include "kernels/blocks/tensor.h"

namespace infer {

/// As Tensor::read_rows.
inline void read_in_parallel(ThreadPool& pool, const Tensor& tensor, size_t first, size_t count, std::byte* out) {
  constexpr size_t kRunBytes = 64 << 10;
  constexpr size_t kRowsInLine = 16;  // where rows are stored side by side, this many share a cache line
  const size_t row_bytes = tensor.row_bytes();
  const size_t step = round_up(divide_up(kRunBytes, row_bytes), kRowsInLine);
  const size_t runs = (count - 1) / step;
  pool.for_each(runs, [&](size_t run, size_t /*thread*/) {
    tensor.read_rows(first + run * step, step, out + run * step * row_bytes);
  });
  // The last row comes last, since reading it may give back the pages of the tensor's sources.
  tensor.read_rows(first + runs * step, count - runs * step, out + runs * step * row_bytes);
}

}  // namespace infer
