// The terms that a relative bias adds to a chunk's scores.
#pragma once

#include "backend/cpu/context.h"

namespace infer::cpu {

/// The table by weight, with falling distances and zeros on both sides, so that a chunk's part of it is consecutive.
class BiasTable {
 public:
  explicit BiasTable(const RelativeBias& bias)
      : bias_(bias), length_(bias.extent + 2 * kChunkPositions), table_(bias.rank() * length_) {
    for (size_t i = 0; i < bias.table.size(); ++i)
      table_[i % bias.rank() * length_ + kChunkPositions + bias.extent - 1 - i / bias.rank()] = bias.table[i];
  }

  /// Whether the chunk that begins at `start` has a term for the token at `position`, or any later one.
  bool reaches(size_t position, size_t start) const { return position + 1 < start + kChunkPositions + bias_.extent; }

  /// For one query head with these weights, which it scales in place. `inputs` has room for as many pointers.
  void fill(const Kernels& kernels, size_t position, size_t start, float* weights, const float** inputs,
            float* terms) const {
    if (position < start || !reaches(position, start)) return static_cast<void>(std::fill_n(terms, kChunkPositions, 0));
    for (size_t i = 0; i < bias_.rank(); ++i)
      inputs[i] = &table_[i * length_ + kChunkPositions + bias_.extent - 1 + start - position];
    kernels.scale(weights, bias_.rank(), bias_.magnitude_at(position), weights);
    kernels.add_weighted({inputs, weights, nullptr, bias_.rank(), nullptr, terms, kChunkPositions});
  }

 private:
  const RelativeBias& bias_;
  size_t length_;
  std::vector<float> table_;
};

}  // namespace infer::cpu
