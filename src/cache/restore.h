// Bringing a prefix's pages from disk into the index.
#pragma once

#include "cache/disk_cache.h"
#include "cache/prefix_index.h"

namespace infer {

struct Restoring {
  const CacheShape& shape;
  PagePool& pool;
  PrefixIndex& index;
  DiskCache& disk;
  const std::atomic<bool>* abandon;  ///< may be null
};

/// Reads what memory lacks of the longest start of `prefix` from which a sequence can go on, if that is longer than
/// `known`. It may evict other prefixes.
void restore_from_disk(const Restoring& parts, const Digest& root, std::span<const CacheToken> prefix, size_t known);

}  // namespace infer
