// The phase of each position of a request. It depends on the request alone, so that its bits do too.
#pragma once

#include "engine/setup.h"

namespace infer {

class Phases {
 public:
  Phases() = default;
  /// No logits are wanted before `first_output`.
  Phases(const Setup& setup, size_t prompt_size, size_t first_output)
      : offloaded_end_(setup.offloaded_block == 0 ? 0 : first_output - first_output % setup.offloaded_block),
        prefill_end_(setup.has_phases ? prompt_size : SIZE_MAX) {}

  size_t offloaded_end() const { return offloaded_end_; }
  Phase at(size_t position) const {
    return position < offloaded_end_ ? Phase::offloaded : position < prefill_end_ ? Phase::prefill : Phase::decode;
  }
  /// Of the phase of this position.
  size_t end_at(size_t position) const {
    return position < offloaded_end_ ? offloaded_end_ : position < prefill_end_ ? prefill_end_ : SIZE_MAX;
  }

  /// Sets tokens apart in the cache from the same ones in another phase. The first is at this position.
  void mark(std::span<CacheToken> names, size_t position) const {
    for (CacheToken& name : names) name ^= static_cast<CacheToken>(at(position++)) << 32;
  }

 private:
  size_t offloaded_end_ = 0;
  size_t prefill_end_ = SIZE_MAX;
};

}  // namespace infer
