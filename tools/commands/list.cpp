// infer list: the models on this machine, and the short names.
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/format.h"
#include "hub/hub.h"
#include "tools/commands/commands.h"
#include "tools/terminal/console.h"

namespace infer::cli {

void list_command(Flags& flags) {
  bool json = false;
  flags.add("--json", json, "Print one JSON object with `models` and `catalogue`");
  if (!flags.parse("infer list")) return;

  const std::vector<hub::LocalModel> local = hub::list_local();
  size_t width = 0;
  for (const hub::LocalModel& model : local) width = std::max(width, model.name.size());

  Json lists = {{"models", Json::array()}, {"catalogue", Json::array()}};
  std::string text = local.empty() ? "No model is downloaded yet.\n" : "On this machine:\n";
  for (const auto& [name, format, bytes, path] : local) {
    lists["models"].push_back({{"name", name}, {"format", format}, {"bytes", bytes}, {"path", path}});
    text += str("  {:{}}  {:>7}  {}\n", printable(name), width, human_bytes(bytes), format);
  }
  text += "\nShort names, downloaded at first use:\n";
  for (const auto& [name, target, description, bytes] : hub::catalogue()) {
    lists["catalogue"].push_back({{"name", name}, {"target", target}, {"description", description}, {"bytes", bytes}});
    text += str("  {:20}{:>7}  {}\n", name, human_bytes(bytes), description);
  }
  text += "\nAny org/repo[:QUANT] on Hugging Face works too, and any NAME[:TAG] of Ollama's library.\n";
  json ? print_json(lists) : print(text);
}

}  // namespace infer::cli
