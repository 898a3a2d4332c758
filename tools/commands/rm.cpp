// infer rm: removes downloaded models, and says how much room that frees.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "hub/removal.h"
#include "library/repack_cache.h"
#include "tools/commands/commands.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/console.h"

namespace infer::cli {

void rm_command(Flags& flags) {
  std::vector<std::string> names;
  bool json = false;
  flags.add_words("MODEL...", names, "Downloaded models, by the names that `infer list` shows");
  flags.add("--json", json, "Print one JSON object with the models `removed`, and the `bytes` that each freed");
  if (!flags.parse("infer rm smollm2-360m qwen3:8b")) return;
  if (names.empty()) throw UsageError("no model was given; `infer list` shows those that are downloaded");

  Json removed = Json::array();
  std::string report;  // printed last, so that a closed pipe does not stop the work halfway
  std::vector<std::string> failures;
  for (const std::string& name : names) {
    try {
      auto [listed, bytes] = hub::remove_model(name);
      bytes += RepackCache(repack_cache_folder()).remove_orphans();
      removed.push_back({{"name", listed}, {"bytes", bytes}});
      report += str("Removed {}, which freed {}.\n", printable(listed), human_bytes(bytes));
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    } catch (const UsageError& error) {
      if (names.size() == 1) throw;
      failures.emplace_back(error.what());
    }
  }
  json ? print_json({{"removed", removed}}) : print(report);
  if (!failures.empty()) throw Error("{}", join(failures, "; "));
}

}  // namespace infer::cli
