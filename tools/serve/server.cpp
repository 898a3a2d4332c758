#include "tools/serve/server.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "tools/serve/routes.h"

namespace infer::cli {
namespace {

/// Beside those of running and waiting requests.
constexpr size_t kSpareConnections = 128;

Access access_for(const HttpServer& http, const ServerOptions& options) {
  Access access = options.access;
  access.is_exposed = !http.is_loopback();
  access.hosts.push_back(options.host);
  if (access.is_exposed && access.keys.empty())
    log::warning("anyone who can reach {} can use the model; add --api-key", http.url());
  return access;
}

}  // namespace

Server::Server(const GenerationFlags& flags, std::vector<ModelSource> sources, const ServerOptions& options)
    : http_(options.host, options.port,
            {options.models.limits.parallel + options.models.limits.queue + kSpareConnections,
             std::chrono::seconds(options.timeout)}),
      services_(flags, access_for(http_, options), std::move(sources), options.aliases, options.models) {
  hub::forbid_downloads();  // a model that has been removed since it was listed would be fetched again
  allow_descriptors(2 * kMostRequests + 1024);
  if (services_.directory.has_given_models()) preload();
}

/// One model that fails leaves the others to be served.
void Server::preload() {
  std::vector<ModelDirectory::Choice> models = services_.directory.all();
  std::erase_if(models, [](const ModelDirectory::Choice& choice) { return choice.name != choice.listing->name; });
  for (const ModelDirectory::Choice& model : models) {
    try {
      services_.pool.preload(*model.listing);
    } catch (const std::exception& error) {
      if (&model == &models.back() && services_.pool.loaded_cards().empty()) throw;
      log::warning("{} cannot be loaded: {}", model.name, error.what());
    }
  }
}

void Server::run(const std::atomic<bool>& stop) {
  http_.run([this](Exchange& exchange) { handle(services_, exchange); }, stop);
}

}  // namespace infer::cli
