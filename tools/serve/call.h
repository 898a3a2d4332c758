// One request on its way through the server, and the parts of the server that it uses.
#pragma once

#include "api/responses/store.h"
#include "tools/serve/access.h"
#include "tools/serve/intake.h"
#include "tools/serve/model_pool.h"

namespace infer::cli {

/// Any threads may share it.
struct Services {
  Services(const GenerationFlags& generation, Access rules, std::vector<ModelSource> sources,
           std::span<const std::string> aliases, const ModelPool::Options& options)
      : flags(generation),
        access(std::move(rules)),
        directory(flags, std::move(sources), aliases),
        pool(flags, options, metrics) {}

  const GenerationFlags& flags;
  const Access access;
  Metrics metrics;
  Intake intake;
  api::ResponseStore store;
  ModelDirectory directory;
  ModelPool pool;
};

class Call {
 public:
  Call(Services& all, Exchange& own) : services(all), exchange(own), share(all.intake) {}

  /// Reads the body, and gives it to `work` as JSON.
  void read_body(const std::function<void(const Json& body)>& work);
  /// The same, with the model that the body names loaded first and kept in `model`. If `needs_model` says no, that
  /// is only chosen. `has_tokens` says that the body may list a whole context's token ids.
  void read_body_for_model(const std::function<void(const Json& body)>& work, bool has_tokens = false,
                           bool (*needs_model)(const Json& body) = nullptr);
  void load_model();
  void respond(const Json& body);

  Services& services;
  Exchange& exchange;
  Intake::Share share;

  std::string route;  ///< for the log, such as "POST /v1/messages"
  std::string name;   ///< what stands for the `*` of the route's path
  const api::Protocol* protocol = nullptr;
  std::string key;  ///< that the client is known by
  bool takes_images = false;
  size_t body_bytes = 0;

  ModelDirectory::Choice choice;
  ModelPool::Lease model;
  std::unique_ptr<api::Writer> stream;  ///< once an error belongs in the stream

 private:
  std::string receive(bool has_tokens);
  void parse(const std::string& text, const std::function<void(const Json& body)>& work);
};

}  // namespace infer::cli
