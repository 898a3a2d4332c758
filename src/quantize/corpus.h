// The texts that a model is calibrated on.
#pragma once

#include <string_view>
#include <vector>

#include "infer/model.h"
#include "quantize/sequences.h"

namespace infer {

constexpr size_t kHeldOutOneIn = 9;

/// Chunks of equal length, each starting with BOS if the model uses one.
struct Corpus {
  std::vector<Token> tokens;
  size_t length;

  Sequences chunks() const { return {tokens, length}; }
  /// Takes out about one chunk in kHeldOutOneIn, from all over the text. There must be two.
  Corpus hold_out();
  /// Chunks from all over it.
  Corpus sample(size_t most) const;
  /// In spread_order().
  Corpus spread() const;
};

/// As llama.cpp cuts a text. Of more than `most` chunks, the first ones are taken, or if `spread` some from all over
/// it.
Corpus cut_up(const Model& model, std::string_view text, size_t length, size_t most, bool spread);

void refuse_short_chunks(size_t length);

/// The numbers below `count`, in an order of which any start has some from all over.
std::vector<size_t> spread_order(size_t count);

}  // namespace infer
