#include "tools/flags/disk_cache_flag.h"

#include "base/error.h"
#include "base/strings.h"
#include "base/variables.h"

namespace infer::cli {

std::string disk_cache_folder() {
  const std::string named = variable({"INFER_DISK_CACHE"});
  return named.empty() ? user_file("XDG_CACHE_HOME", ".cache", "prompts").string() : named;
}

void add_disk_cache_flag(Flags& flags, EngineOptions& options, bool is_on_by_default) {
  if (is_on_by_default) options.disk_cache = disk_cache_folder();
  const auto read = [&options](std::string_view flag, const std::string& text) {
    if (lower_case(text) == "off" || text == "0") return options.disk_cache.clear();
    try {
      options.disk_cache_size = parse_size(flag, text);
    } catch (const UsageError&) {
      throw UsageError("{} takes a size such as 4GB, or off, not {}", flag, quote(text));
    }
    options.disk_cache = disk_cache_folder();
    if (options.disk_cache.empty()) throw UsageError("HOME is not set, so {} needs a folder in INFER_DISK_CACHE", flag);
  };
  flags.add_reader("--disk-cache SIZE",
                   str("The most for keeping long prompts on disk, or off ({})", is_on_by_default ? "20GB" : "off"),
                   read);
  flags.offer({"off"});
}

}  // namespace infer::cli
