// Opening a decoder that onnxruntime-genai or optimum exported. Nothing of its graph is run.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/checkpoint.h"

namespace infer::onnx {

/// A model of Llama's shape, perhaps with biases and with norms on its heads.
struct Decoder {
  struct RopeParameters {
    std::vector<double> frequencies;
    double magnitude = 1;
    size_t positions = 0;  ///< of its tables, if it has them
  };

  Checkpoint weights;                   ///< under Hugging Face's names
  std::map<std::string, double> sizes;  ///< under the keys of config.json
  RopeParameters rope;
};

/// The path, if that is an ONNX file; or the one in a folder that has no other weights.
std::optional<std::string> find_file(const std::string& path);

/// Throws unless the graph is exactly such a model.
Decoder read_decoder(const std::string& path);

}  // namespace infer::onnx
