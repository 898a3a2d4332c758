// Opening a decoder that was exported as a graph. Nothing of the graph is run.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/checkpoint.h"

namespace infer::graphs {

enum class Format { onnx, openvino, coreml };

struct GraphFile {
  Format format;
  std::string path;    ///< of the .onnx or .xml file, or of the .mlpackage
  std::string folder;  ///< that has its settings and its tokenizer
};

/// The one that the path names; or the one in a folder that has no other weights.
std::optional<GraphFile> find_graph(const std::string& path);

/// A model of Llama's shape, perhaps with biases, with norms on its heads, or with Gemma's further norms.
struct Decoder {
  struct RopeParameters {
    std::vector<double> frequencies;
    double magnitude = 1;
    size_t positions = 0;  ///< of its tables, if it has them
    double noise = 0;      ///< how far off the angles and magnitudes of those may be

    /// How far off a frequency may be.
    double doubt() const { return positions == 0 ? 0 : noise / static_cast<double>(positions); }
    bool operator==(const RopeParameters&) const = default;
  };

  // The keys of `sizes` that config.json lacks.
  static constexpr const char* kAttentionScale = "scale of attention";
  static constexpr const char* kEmbeddingScale = "scale of the embedding";
  static constexpr const char* kIsGelu = "activation";

  Checkpoint weights;                   ///< as Hugging Face names and stores them
  std::map<std::string, double> sizes;  ///< under the keys of config.json
  std::vector<RopeParameters> ropes;    ///< of each layer
};

/// Throws unless the graph is such a model.
Decoder read_decoder(const GraphFile& file);

}  // namespace infer::graphs
