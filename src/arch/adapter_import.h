// Fitting a LoRA adapter to a model: its factors under the model's names, and in the order of its rows and columns.
#pragma once

#include <map>
#include <string>

#include "base/error.h"
#include "formats/checkpoint.h"

namespace infer {

/// Set in a file whose channels may have been rescaled, so that adapters made for the original do not fit it.
constexpr const char* kRescaledKey = "infer.rescaled";

struct LoadedAdapter {
  /// The matrix gains b a.
  struct Factors {
    Tensor a, b;
  };

  std::string path;
  float scale;  ///< unless a request has its own
  /// By the matrix's name. A head that is tied to the embedding still has its own name here.
  std::map<std::string, Factors> factors;
};

Error cannot_be_adapted(std::string_view adapter, std::string_view matrix);

/// `base` is a model that runs. Throws unless it has each of the adapter's matrices, in the same size.
LoadedAdapter import_adapter(const std::string& path, float scale, const Checkpoint& base);

}  // namespace infer
