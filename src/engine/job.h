// A request, as the scheduler holds it.
#pragma once

#include "cache/page_cache.h"
#include "engine/phases.h"
#include "engine/prompt_images.h"
#include "engine/speculator.h"

namespace infer {

struct Job {
  Generation generation;
  PageCache::Key key;
  PromptImages images;
  Phases phases;
  std::vector<CacheToken> known_names;
  PageCache::Sequence cached;  ///< once running
  Speculator::Track track;
  std::optional<size_t> reused;
  size_t step_start = 0;   ///< the tokens that were evaluated before this step
  size_t first_draft = 0;  ///< the position of this step's first draft token
  size_t drafted = 0;
  size_t accepted = 0;
  bool has_failed = false;

  bool has_ended() const { return generation.finished() || has_failed; }

  /// Before its first step on these devices.
  void start_with(const Setup& setup) {
    // An image's rows must not be cut apart, and its tower has used the GPU already.
    phases = {setup, generation.prompt_size(), images.empty() ? generation.next_output() : 0};
    known_names.assign(generation.tokens().begin(), generation.tokens().end());
    images.name_rows(known_names);
    phases.mark(known_names, 0);
  }

  /// What the cache knows its tokens by.
  std::span<const CacheToken> names() {
    const size_t known = known_names.size();
    known_names.insert(known_names.end(), generation.tokens().begin() + known, generation.tokens().end());
    phases.mark(std::span(known_names).subspan(known), known);
    return known_names;
  }
  Phase phase() const { return phases.at(evaluated()); }
  size_t evaluated() const { return cached->tokens.size(); }
  size_t pending() const { return generation.tokens().size() - evaluated(); }
};

}  // namespace infer
