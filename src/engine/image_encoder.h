// From a tile's pixels to the rows that stand for it in a prompt.
#pragma once

#include "arch/towers/tower.h"
#include "engine/pass.h"

namespace infer {

/// As a Pass, it takes no memory before its first use.
class ImageEncoder {
 public:
  /// The tower outlives it.
  ImageEncoder(const Tower& tower, const EngineOptions& options, const Runtime& runtime)
      : tower_(tower), body_(tower.body, options, runtime), head_(tower.head, options, runtime) {}

  /// Empty if it was abandoned. Throws if they are not finite.
  std::vector<float> encode(const Pixels& tile, const std::atomic<bool>* abandon);

 private:
  void add_patch(const Pixels& tile, size_t x, size_t y, std::vector<float>& numbers) const;

  const Tower& tower_;
  Pass body_, head_;
};

}  // namespace infer
