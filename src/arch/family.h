// What a model family supplies, and the list of families.
#pragma once

#include <string_view>
#include <vector>

#include "formats/metadata.h"
#include "graph/ops.h"

namespace infer {

class Config;
class Importer;
class Network;

// What an import may leave out, as Checkpoint::left_out names it.
constexpr std::string_view kVisionTower = "the vision tower";
constexpr std::string_view kAudioTower = "the audio tower";
constexpr std::string_view kUnusedMtpLayers = "the MTP layers that infer cannot use";

/// Whether a tensor of a multimodal folder is, by its name without "model.".
bool is_of_vision_tower(std::string_view name);

struct Family {
  /// With `vectors`, attention is bidirectional. With `text_or_vectors`, a checkpoint's pooling decides.
  enum class Use { text, text_or_vectors, vectors };

  std::string_view name;                      ///< GGUF's general.architecture
  std::vector<std::string_view> model_types;  ///< config.json's
  /// Translates a Hugging Face configuration and tensor names into GGUF's.
  void (*import)(Importer& importer);
  /// Adds the forward pass, and returns the logits, or an encoder's hidden rows.
  Value (*build)(Network& network);
  /// The part of `import` that an adapter needs too: it takes the matrices whose names or order of rows are not the
  /// usual ones. It may read the keys that were set, but not the configuration.
  void (*take_matrices)(Importer& importer) = nullptr;
  /// The model_type of each multimodal checkpoint whose text_config is this family's. If they are as many as
  /// `model_types`, they are in that order.
  std::vector<std::string_view> multimodal_types;
  /// Keys that change the arithmetic, but not in llama.cpp.
  std::vector<std::string_view> ignored_by_llama_cpp;
  /// If another family has the same model_type, whether a configuration is this one's.
  bool (*claims)(const Config& config) = nullptr;
  Use use = Use::text;
};

const std::vector<Family>& families();
/// By `general.architecture`. Throws if it is not known.
const Family& family_named(const Metadata& metadata);

}  // namespace infer
