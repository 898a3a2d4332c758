// Fitting a model's cache, and its experts, to the memory that there is.
#pragma once

#include "engine/memory_use.h"
#include "engine/setup.h"

namespace infer {

/// A model that is larger than memory still runs from its file, and still needs some cache.
uint64_t default_cache_size(const LoadedModel& model, const Resources& resources);

/// Warns if what the host's memory must hold does not fit, and gives how much of its experts the CPU then keeps there.
uint64_t fit_to_memory(std::string what, MemoryNeeds needs, const LoadedModel& model, const EngineOptions& given,
                       Setup& setup);

/// What one sequence of this length may need.
ByKind<size_t> least_pages(const CacheShape& shape, size_t tokens);

/// The longest context that fits, up to the wanted one. It may be zero.
size_t fitting_context(const Setup& setup, const ByKind<size_t>& page_bytes, uint64_t bytes);

/// For a backend that cannot pass memory from one kind to another. They share equally what one sequence leaves.
ByKind<size_t> divide_cache(const Setup& setup, const ByKind<size_t>& page_bytes, uint64_t bytes);

}  // namespace infer
