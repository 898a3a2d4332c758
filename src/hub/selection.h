// Which of a repository's files make up the model that a name asks for.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hub/names.h"

namespace infer::hub {

inline bool is_weight_index(std::string_view path) { return path.ends_with(".index.json"); }

struct Selection {
  std::string entry;                  ///< the GGUF file to open; empty for a folder
  std::vector<std::string> settings;  ///< configuration, tokenizer and template
  std::vector<std::string> extras;    ///< worth fetching, though the model runs the same without
  std::vector<std::string> weights;   ///< the shards; if the repository lacks some, one of those too
};

/// Throws an Error that says what the repository lacks. The shards of a folder are read from the index in
/// `snapshot`; while that is not there, the index stands alone for the weights.
Selection select_files(const Files& files, const ModelName& name, bool tokenizer_only, const std::string& snapshot);

/// As select_files, but the folder even if there are GGUF files.
Selection select_folder(const Files& files, const ModelName& name, bool tokenizer_only, const std::string& snapshot);

struct GgufModel {
  std::string stem;                 ///< the path without shard numbers or extension
  std::vector<std::string> shards;  ///< one if it is not split; they end at the first that is missing

  /// The standard quantization in its name, or else the stem: either selects it as QUANT.
  std::string label() const;
};

/// Leaves out vision projectors and importance matrices.
std::vector<GgufModel> gguf_models(const Files& files);

}  // namespace infer::hub
