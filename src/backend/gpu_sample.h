// A model's first layers, run on a GPU and on the CPU. They have the real widths, which the self-test lacks.
#pragma once

#include "backend/split_backend.h"

namespace infer {

/// In bytes of weights a second. For a step of many tokens, a weight counts once for each.
struct Speeds {
  double cpu_decode, gpu_decode;
  double cpu_prefill, gpu_prefill;
  double upload;

  /// The fewest tokens, a power of two up to `most`, for which it clearly pays to upload these weights, of which a
  /// token reads `read`. Zero if it never does.
  size_t tokens_worth_offloading(uint64_t stored, uint64_t read, size_t most) const;
};

/// Its results are remembered for each device and each shape of model.
class GpuSample {
 public:
  /// Without a cache, as an encoder's, the layers only prefill.
  GpuSample(const Graph& whole, const BackendOptions& limits, std::string isa, size_t threads);

  const Graph& whole() const { return whole_; }
  CacheEncoding cache() const { return limits_.cache; }

  /// On whether the GPU agrees with the CPU, for several sequences. It passes if the layers do not fit it.
  std::string verdict(const Gpu& gpu) const;
  /// Nothing if the layers do not fit it.
  std::optional<Speeds> speeds(const Gpu& gpu) const;

 private:
  struct Layers;

  const Graph& whole_;
  BackendOptions limits_;
  std::string isa_;
  size_t threads_;
};

}  // namespace infer
