// infer ps: the models that a running server has loaded.
#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "base/error.h"
#include "tools/commands/commands.h"
#include "tools/flags/key_flags.h"
#include "tools/serve/http_client.h"
#include "tools/serve/server.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

std::string table_of_loaded(const Json& models) {
  if (models.empty()) return "No model is loaded.\n";
  size_t width = 4;
  for (const Json& model : models) width = std::max(width, api::text_in(model, "name").size());
  const auto row = [&](std::string_view name, std::string_view size, std::string_view device, auto context,
                       auto requests) {
    return str("{:{}}  {:>7}  {:8}  {:>7}  {:>8}\n", printable(name), width, size, printable(device), context,
               requests);
  };
  std::string text = row("NAME", "SIZE", "DEVICE", "CONTEXT", "REQUESTS");
  for (const Json& model : models) {
    const auto number = [&](const char* key) {
      return member(model, key).is_number_unsigned() ? model[key].get<uint64_t>() : 0;
    };
    text += row(api::text_in(model, "name"), human_bytes(number("size")), api::text_in(model, "device"),
                number("context_length"), number("requests"));
  }
  return text;
}

}  // namespace

void ps_command(Flags& flags) {
  std::string host = kDefaultHost;
  int port = kDefaultPort;
  bool json = false;
  flags.add("--host ADDRESS", host, "The server's (127.0.0.1)");
  flags.add("--port N", port, "The server's (8080)");
  KeyFlags key_flags(flags, "The server's key; also from INFER_API_KEY");
  flags.add("--json", json, "Print one JSON object with `models`");
  if (!flags.parse("infer ps --port 8080")) return;
  if (port < 1 || port > UINT16_MAX) throw UsageError("--port takes a number from 1 to {}", UINT16_MAX);

  const std::vector<std::string> keys = key_flags.all();
  const HttpReply reply = http_get(host, port, "/api/ps", keys.empty() ? "" : keys[0]);
  if (reply.status == 401) throw Error("the server's API key is missing or wrong; give it with --api-key");
  const Json loaded = reply.status == 200 && Json::accept(reply.body) ? parse_json(reply.body, "the answer") : Json();
  if (!member(loaded, "models").is_array())
    throw Error("what answers at port {} is not `infer serve`; give the server's --port", port);
  json ? print_json(loaded) : print(table_of_loaded(loaded["models"]));
}

}  // namespace infer::cli
