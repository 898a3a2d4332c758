// From a body to requests that can run on one model.
#pragma once

#include "tools/flags/generator.h"

namespace infer::cli {

/// What the server adds to a body.
struct RequestSetting {
  std::string key;                                   ///< the client's API key
  std::optional<std::vector<float>> adapter_scales;  ///< that the model's name has chosen
  bool keeps_seed = false;                           ///< if not, a request without a seed gets a random one
  api::ResponseStore* store = nullptr;
  size_t body_bytes = 0;
};

struct ServedRequest {
  std::vector<PreparedRequest> prepared;  ///< one for each prompt
  std::unique_ptr<api::Writer> writer;
  bool streams;
  bool has_logprobs;
  size_t bytes;  ///< about the memory that it takes while it runs
};

/// Throws as the decoder does. `name` is the model's in the answer.
ServedRequest read_request(api::Decoder decode, const Json& body, const Generator& generator, const std::string& name,
                           const RequestSetting& setting);

/// Throws a Refusal unless each prompt leaves room for an answer.
void refuse_too_long(const ServedRequest& request, const Generator& generator);

}  // namespace infer::cli
