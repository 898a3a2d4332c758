// The tokens that go through a model in calibration.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace infer {

/// Enough to be worth a pass over the weights.
constexpr size_t kBatchTokens = 1024;

/// Texts of equal length, one after the other.
struct Sequences {
  std::span<const int32_t> tokens;
  size_t length;

  size_t count() const { return tokens.size() / length; }
  Sequences first(size_t most) const { return {tokens.first(std::min(most, count()) * length), length}; }
  size_t batch_tokens() const { return std::min(std::max<size_t>(1, kBatchTokens / length), count()) * length; }

  std::vector<Sequences> batches() const {
    std::vector<Sequences> all;
    for (size_t start = 0; start < tokens.size(); start += batch_tokens())
      all.push_back({tokens.subspan(start, std::min(batch_tokens(), tokens.size() - start)), length});
    return all;
  }
};

}  // namespace infer
