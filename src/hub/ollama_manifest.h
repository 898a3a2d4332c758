// Ollama's manifests, which name a model's parts by hash, and its manifest lists, which hold one for each runner.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace infer::hub::ollama {

struct Layer {
  std::string kind;    ///< model, adapter, system, params, messages, template or config
  std::string digest;  ///< SHA-256, in hexadecimal
  uint64_t size = 0;
};

/// A manifest in a list: either the blob that holds it, or its text.
struct Variant {
  std::string digest;
  std::string text;
};

struct Manifest {
  /// Throws an Error that names `source` unless the text is a manifest or a list of them.
  Manifest(std::string_view text, std::string_view source);

  bool has_gguf() const;

  bool is_list = false;
  std::vector<Variant> variants;  ///< those of a list that are for GGUF files, the best first
  std::vector<Layer> layers;      ///< only those that running the model needs
};

/// For a model whose manifest has none.
Error no_gguf_file(std::string_view name);

}  // namespace infer::hub::ollama
