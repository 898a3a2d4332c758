// Filling a batch from the cache's sequences.
#pragma once

#include "cache/page_cache.h"
#include "graph/backend.h"

namespace infer {

inline void clear_rows(Batch& batch) {
  batch.tokens.clear();
  batch.segments.clear();
  batch.outputs.clear();
  batch.saves.clear();
}

/// Appends tokens to a sequence, and gives the batch a segment for them. The cache knows them by their `names`.
inline void add_segment(Batch& batch, PageCache& cache, PageCache::Sequence sequence, std::span<const int32_t> tokens,
                        std::span<const CacheToken> names, PageCache::Undo undo) {
  const size_t start = sequence->tokens.size();
  const size_t first_row = batch.tokens.size();
  const uint32_t state = cache.append(sequence, names, undo);
  batch.segments.push_back(
      {first_row, tokens.size(), start, sequence->pages, sequence->window_pages, state, sequence->key.is_long});
  batch.tokens.insert(batch.tokens.end(), tokens.begin(), tokens.end());
  batch.saves.resize(batch.tokens.size(), kUnsaved);
  for (const auto& [length, save] : sequence->snapshots) {
    if (length > start) batch.saves[first_row + length - start - 1] = save;
  }
}

}  // namespace infer
