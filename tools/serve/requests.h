// From the body of a completion request to a request that can run on this server.
#pragma once

#include "tools/flags/generator.h"

namespace infer::cli {

struct ServedRequest {
  PreparedRequest prepared;
  api::ResponseOptions response;
  std::string model;
  uint64_t seed;
};

/// Any threads may share it.
class RequestReader {
 public:
  /// Without `keeps_seed`, each request that has no seed gets a random one.
  RequestReader(const Generator& generator, std::string name, bool keeps_seed);

  /// The model's, and then its adapters'.
  const std::vector<std::string>& names() const { return names_; }
  /// The most keys and values in a body: a completion's prompt may be a list of ids.
  size_t most_items(bool is_chat) const;
  /// Throws a Refusal, an Error or a UsageError if the request is bad. `key` is the client's API key.
  ServedRequest read(const Json& body, bool is_chat, std::string_view key) const;

 private:
  /// Gives the name that the response has.
  std::string choose_model(const Json& name, ChatRequest& request) const;

  const Generator& generator_;
  std::vector<std::string> names_;
  bool keeps_seed_;
};

}  // namespace infer::cli
