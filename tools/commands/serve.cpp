// infer serve: OpenAI's completions over HTTP.
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "backend/gpu.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/variables.h"
#include "library/facts.h"
#include "tools/commands/commands.h"
#include "tools/serve/routes.h"
#include "tools/terminal/console.h"
#include "tools/terminal/signals.h"

namespace infer::cli {
namespace {

constexpr size_t kMostRequests = 4096;
/// Beside those of running and waiting requests.
constexpr size_t kSpareConnections = 128;
/// Beside a few answers, this many tokens of a prompt take a CPU about as long as three of their own steps.
constexpr size_t kInterleavedOnCpu = 32;

std::atomic<bool> is_terminated = false;  // a signal handler can reach nothing but globals

std::vector<std::string> all_keys(std::vector<std::string> keys, const std::optional<std::string>& file) {
  if (const std::string key = variable({"INFER_API_KEY"}); !key.empty()) keys.push_back(key);
  if (std::ranges::count(keys, "") > 0) throw UsageError("the API key is empty");
  if (!file) return keys;
  const size_t earlier = keys.size();
  std::string text = read_text_file(*file);
  std::ranges::replace(text, '\r', '\n');
  for (const std::string_view line : split(text, '\n')) {
    if (!trimmed(line).empty() && !trimmed(line).starts_with('#')) keys.emplace_back(trimmed(line));
  }
  if (keys.size() == earlier) throw Error("{} holds no key", *file);
  return keys;
}

/// A path would show the machine's folders to every client.
std::string public_name(const std::string& model) {
  std::error_code absent;
  return std::filesystem::exists(model, absent) ? short_name(model) : model;
}

void allow_many_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 2 * kMostRequests + 1024));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void serve_command(Flags& flags) {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string alias;
  Access access;
  std::optional<std::string> key_file;
  size_t parallel = 16;
  size_t queue = 64;
  int timeout = 30;
  std::optional<size_t> interleaved;
  GenerationFlags generation(flags);
  flags.group("Server (the flags above are the defaults of its requests)");
  flags.add("--host ADDRESS", host, "Where to listen; 0.0.0.0 lets other machines in (127.0.0.1)");
  flags.add("--port N", port, "0 takes a free one (8080)");
  flags.add("-a,--alias NAME", alias, "The model's name in the API. Default: that of its file");
  flags.add("--api-key KEY", access.keys, "Ask for this key. Repeatable; also from INFER_API_KEY");
  flags.add("--api-key-file FILE", key_file, "The same, with a key in each line; # starts a comment line");
  flags.add("--allow-host NAME", access.hosts, "Accept this name in the Host header, or * for any. Repeatable");
  flags.add("--allow-origin URL", access.origins, "Let the web pages of this origin in, or * for any. Repeatable");
  flags.add("--parallel,-np N", parallel, "Requests at once (16)");
  flags.add("--queue N", queue, "Requests that may wait (64)");
  flags.add("--timeout,-to SECONDS", timeout, "For a client to send a request, or to take a piece of the answer (30)");
  flags.add("--interleave N", interleaved,
            "The most tokens of prompts in a step while others stream (32, or on a GPU -b)");
  if (!flags.parse("infer serve smollm2-360m --port 8080")) return;
  if (port < 0 || port > UINT16_MAX) throw UsageError("--port takes a number from 0 to {}", UINT16_MAX);
  if (parallel == 0 || std::max(parallel, queue) > kMostRequests)
    throw UsageError("--parallel takes a number from 1 to {0}, and --queue one from 0 to {0}", kMostRequests);
  if (timeout < 1) throw UsageError("--timeout takes a number from 1");
  access.keys = all_keys(access.keys, key_file);
  generation.prepare();

  allow_many_descriptors();
  HttpServer server(host, static_cast<uint16_t>(port),
                    {parallel + queue + kSpareConnections, std::chrono::seconds(timeout)});
  access.is_exposed = !server.is_loopback();
  access.hosts.push_back(host);
  if (access.is_exposed && access.keys.empty())
    log::warning("anyone who can reach {} can use the model; add --api-key", server.url());

  Generator generator = generation.open();
  generator.check();
  generator.chat.interleave(interleaved.value_or(names_gpu(generator.chat.options().device) ? 0 : kInterleavedOnCpu));
  const RequestReader requests(generator, alias.empty() ? public_name(generator.name) : alias, generation.has_seed());
  Metrics metrics;
  ModelWatch watch(generator.model, generator.chat.options().draft_model);
  Intake intake;
  Dispatcher dispatcher(generator.chat, parallel, queue, metrics, watch);
  handle_signal(
      SIGTERM, [](int /*signal*/) { is_terminated = true; }, static_cast<int>(SA_RESETHAND));
  print(server.url() + "\n");
  log::info("serving {}, with a context of {} tokens; Ctrl-C stops it", join(requests.names(), ", "),
            generator.chat.options().context_size);
  server.run(Routes{generator.model, access, requests, dispatcher, metrics, watch, intake, std::time(nullptr)},
             is_terminated);
}

}  // namespace infer::cli
