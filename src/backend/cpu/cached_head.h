// How one head's keys and values lie in a page of the CPU's cache, and which kernel attends to them.
#pragma once

#include "graph/backend.h"
#include "kernels/cpu/kernels.h"

namespace infer::cpu {

struct HeadPlan {
  AttentionKernel kernel;
  CachedHead head;
  size_t bytes;                   ///< in a page
  bool mixes_keys, mixes_values;  ///< as integers are, by Kernels::mix
};

/// `size` is padded. Values that are the keys are not stored again, and so have the keys' encoding.
HeadPlan plan_head(const Kernels& kernels, size_t size, CacheEncoding keys, CacheEncoding values, bool values_are_keys);

/// For a head that is cached in one piece. `size` is padded.
RowFormat row_format(CacheEncoding encoding, size_t size);

}  // namespace infer::cpu
