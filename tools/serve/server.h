// A server that listens and has its first models loaded, for `infer serve` and `infer launch`.
#pragma once

#include "tools/serve/call.h"

namespace infer::cli {

constexpr const char* kDefaultHost = "127.0.0.1";
constexpr uint16_t kDefaultPort = 8080;
/// For each of the limits on requests.
constexpr size_t kMostRequests = 4096;

struct ServerOptions {
  std::string host = kDefaultHost;
  uint16_t port = kDefaultPort;
  int timeout = 30;  ///< in seconds
  Access access;
  std::vector<std::string> aliases;
  ModelPool::Options models;
};

class Server {
 public:
  /// Without sources, it serves the models on this machine. From here on, the process downloads nothing.
  Server(const GenerationFlags& flags, std::vector<ModelSource> sources, const ServerOptions& options);

  std::string url() const { return http_.url(); }
  Services& services() { return services_; }
  /// As HttpServer::run().
  void run(const std::atomic<bool>& stop);

 private:
  void preload();

  HttpServer http_;
  Services services_;
};

}  // namespace infer::cli
