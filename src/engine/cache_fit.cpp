#include "engine/cache_fit.h"

#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"

namespace infer {

uint64_t default_cache_size(const LoadedModel& model, const Resources& resources) {
  const uint64_t available = available_memory();
  return std::min(std::max(left_after(available, resources.total().mapped + model.bytes_to_read()) / 2, available / 8),
                  std::max(left_after(resources.budget, model.weight_bytes()), resources.budget / 8));
}

uint64_t fit_to_memory(std::string what, MemoryNeeds needs, const LoadedModel& model, const EngineOptions& given,
                       Setup& setup) {
  if (model.resident_bytes > 0) needs.experts = 0;  // they are locked in memory
  if (const LoadedModel* draft = given.draft_model ? internals(*given.draft_model).get() : &model; draft != &model) {
    const MemoryNeeds more = memory_needs(*draft, setup.limits());
    needs.working +=
        draft->bytes_to_read() + more.working + more.cache(std::min(setup.options.context_size, kUsefulContext));
    what += " with its draft";
  }
  const Resources::Use others = setup.resources().total();
  uint64_t available = left_after(available_memory(), others.mapped) + model.resident_bytes;
  // Only a model with experts can keep to a budget that is smaller than itself.
  if (needs.experts > 0)
    available = std::min(available, left_after(setup.resources().budget, others.weights + others.cache));
  const MemoryFit fit = fit_memory(needs, available, setup.options.context_size, given.cache_size);
  if (!fit.fits()) log::warning("{} {}", what, fit.describe());
  if (fit.experts == 0) return 0;
  if (fit.cache > 0) setup.options.cache_size = fit.cache;
  if (given.cache_size == 0) setup.cache_room = fit.most_cache();
  setup.use.weights -= std::min(setup.use.weights, fit.experts - fit.kept_experts);
  setup.use.mapped -= std::min(setup.use.mapped, fit.experts);
  return fit.kept_experts;
}

ByKind<size_t> least_pages(const CacheShape& shape, size_t tokens) {
  constexpr size_t kCheckpointStates = 3;
  ByKind<size_t> pages = shape.claim(tokens);
  if (shape.has_states) pages[kStates] += kCheckpointStates;
  pages[kFullPages] = divide_up(tokens, kPageTokens);
  return pages;
}

size_t fitting_context(const Setup& setup, const ByKind<size_t>& page_bytes, uint64_t bytes) {
  size_t tokens = setup.options.context_size;
  while (tokens > 0 && CacheLimits{page_bytes}.bytes_of(least_pages(setup.cache_shape, tokens)) > bytes)
    tokens = (tokens - 1) / kPageTokens * kPageTokens;
  return tokens;
}

ByKind<size_t> divide_cache(const Setup& setup, const ByKind<size_t>& page_bytes, uint64_t bytes) {
  ByKind<size_t> pages = least_pages(setup.cache_shape, setup.options.context_size);
  const uint64_t left = bytes - CacheLimits{page_bytes}.bytes_of(pages);
  const size_t kinds = page_bytes.size() - std::ranges::count(page_bytes, 0);
  for (const PageKind kind : kPageKinds)
    pages[kind] += page_bytes[kind] == 0 ? INT32_MAX : left / kinds / page_bytes[kind];
  return pages;
}

}  // namespace infer
