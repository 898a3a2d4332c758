// The texts that a model is calibrated on.
#pragma once

#include <string_view>
#include <vector>

#include "base/progress.h"
#include "infer/engine.h"
#include "quantize/stages.h"

namespace infer {

/// Chunks of equal length, each starting with BOS if the model uses one.
struct Corpus {
  std::vector<Token> tokens;
  size_t length;

  Sequences chunks() const { return {tokens, length}; }
  /// Takes out about one chunk in nine, from all over the text. There must be two.
  Corpus hold_out();
  /// Chunks from all over it.
  Corpus sample(size_t most) const;
};

/// As llama.cpp cuts a text. Of more than `most` chunks, the first ones are taken, or if `spread` some from all over
/// it.
Corpus cut_up(const Model& model, std::string_view text, size_t length, size_t most, bool spread);

/// Sampled from the model itself, each chunk from another random word.
Corpus generate_corpus(const Model& model, size_t length, size_t count, const EngineOptions& options,
                       const Progress& progress);

}  // namespace infer
