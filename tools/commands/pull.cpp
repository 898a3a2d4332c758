// infer pull: downloads a model, or checks it and brings it up to date, and prints its path.
#include <nlohmann/json.hpp>

#include "tools/commands/commands.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/console.h"

namespace infer::cli {

void pull_command(Flags& flags) {
  std::string name;
  bool json = false;
  flags.add("MODEL", name, "org/repo[:QUANT], Ollama's NAME[:TAG], a link to either, or a name from `infer list`");
  flags.add("--json", json, "Print one JSON object with the path");
  if (!flags.parse("infer pull smollm2-360m")) return;

  const std::string path = fetch_model(name, {.refresh = true});
  json ? print_json({{"path", path}}) : print(path + "\n");
}

}  // namespace infer::cli
