// infer serve: models over HTTP, for other programs and for a browser.

#include "base/error.h"
#include "base/log.h"
#include "base/signals.h"
#include "tools/commands/commands.h"
#include "tools/flags/key_flags.h"
#include "tools/serve/server.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

void announce_models(ModelDirectory& directory) {
  std::vector<std::string> names;
  for (ModelDirectory::Choice& choice : directory.all()) names.emplace_back() = std::move(choice.name);
  if (names.empty())
    return log::warning("this machine has no models yet; get one with `infer pull`, which `infer list` suggests");
  log::info("serving {}; open the address above to chat; Ctrl-C stops it",
            directory.has_given_models()
                ? join(names, ", ")
                : str("this machine's {}, each from its first use", count_of(names.size(), "model")));
}

}  // namespace

void serve_command(Flags& flags) {
  ServerOptions options;
  Dispatcher::Limits& limits = options.models.limits;
  int port = kDefaultPort;
  GenerationFlags generation(flags, {.model_help = ". Repeatable. Default: all on this machine"});
  flags.group("Server (the flags above are the defaults of its requests)");
  flags.add("--host ADDRESS", options.host, "Where to listen; 0.0.0.0 lets other machines in (127.0.0.1)");
  flags.add("--port N", port, "0 takes a free one (8080)");
  flags.add("-a,--alias NAME", options.aliases, "The name in the API, one for each -m. Default: that of its file");
  KeyFlags keys(flags, "Ask for this key. Repeatable; also from INFER_API_KEY");
  flags.add("--allow-host NAME", options.access.hosts, "Accept this name in the Host header, or * for any. Repeatable");
  flags.add("--allow-origin URL", options.access.origins,
            "Let the web pages of this origin in, or * for any. Repeatable");
  flags.add("--parallel,-np N", limits.parallel, "Requests at once for each model (16)");
  flags.add("--queue N", limits.queue, "Requests that may wait (64)");
  flags.add("--timeout,-to SECONDS", options.timeout,
            "For a client to send a request, or to take a piece of the answer (30)");
  flags.add("--interleave N", options.models.interleaved,
            "The most tokens of prompts in a step while others stream (32, or on a GPU -b)");
  flags.add_reader("--memory SIZE", "For all loaded models and their caches. Default: what is available",
                   [&](auto flag, const std::string& text) { options.models.memory = parse_size(flag, text); });
  if (!flags.parse("infer serve smollm2-360m --port 8080")) return;
  if (port < 0 || port > UINT16_MAX) throw UsageError("--port takes a number from 0 to {}", UINT16_MAX);
  if (limits.parallel == 0 || std::max(limits.parallel, limits.queue) > kMostRequests)
    throw UsageError("--parallel takes a number from 1 to {0}, and --queue one from 0 to {0}", kMostRequests);
  if (options.timeout < 1) throw UsageError("--timeout takes a number from 1");
  options.port = static_cast<uint16_t>(port);
  options.access.keys = keys.all();

  Server server(generation, generation.prepare_several(), options);
  const std::atomic<bool>& is_terminated = catch_termination();
  print(server.url() + "\n");
  announce_models(server.services().directory);
  server.run(is_terminated);
}

}  // namespace infer::cli
