// What the protocols' lists say of a model.
#pragma once

#include <cstdint>
#include <string>

namespace infer::api {

/// What is not known is empty or zero.
struct ModelCard {
  std::string name;
  std::string digest;    ///< it changes when the model's files do
  int64_t modified = 0;  ///< in seconds since 1970
  uint64_t bytes = 0;
  std::string format;
  std::string architecture;
  std::string quantization;
  uint64_t parameters = 0;
  size_t layers = 0;
  size_t width = 0;
  size_t context = 0;       ///< that this server gives it
  bool is_encoder = false;  ///< an embedding model or a reranker
  bool ranks = false;

  // While it is loaded.
  std::string device;
  uint64_t bytes_on_gpu = 0;
  size_t requests = 0;
};

struct ModelAbilities {
  bool calls_tools = false;
  bool thinks = false;
  bool fills_in = false;
  bool sees = false;
  std::string chat_template;
  std::string system;
};

}  // namespace infer::api
