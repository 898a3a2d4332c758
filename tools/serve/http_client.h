// Asking a running server of ours. No proxy is used.
#pragma once

#include <string>

namespace infer::cli {

struct HttpReply {
  int status;
  std::string body;
};

/// `key` may be empty. Throws an Error if nothing answers.
HttpReply http_get(const std::string& host, int port, const std::string& path, const std::string& key);

}  // namespace infer::cli
