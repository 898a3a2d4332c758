// infer cache: shows or clears the disk cache.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cache/page_files.h"
#include "tools/commands/commands.h"
#include "tools/flags/disk_cache_flag.h"
#include "tools/terminal/console.h"

namespace infer::cli {

void cache_command(Flags& flags) {
  std::vector<std::string> words;
  bool clears = false;
  bool json = false;
  flags.add_words("[clear]", words, "Remove all of it. Running programs go on");
  flags.add("--clear", clears, "");
  flags.hide();
  flags.add("--json", json, "Print one JSON object with the `folder`, and the `pages` and `bytes` that it held");
  if (!flags.parse("infer cache clear")) return;
  for (const std::string& word : words) {
    if (word != "clear") throw UsageError("{} was not expected; use `infer cache` or `infer cache clear`", quote(word));
    clears = true;
  }
  const std::string folder = disk_cache_folder();
  if (folder.empty()) throw Error("neither HOME nor INFER_DISK_CACHE is set, so there is no disk cache");
  if (std::error_code absent;
      exists(std::filesystem::symlink_status(folder, absent)) && !std::filesystem::is_directory(folder, absent))
    throw Error("{} is not a folder, so there is no disk cache", folder);

  const std::vector<PageFiles::File> files = PageFiles(folder).list();
  uint64_t bytes = 0;
  for (const PageFiles::File& file : files) {
    bytes += file.bytes;
    if (std::error_code failure; clears && !std::filesystem::remove(file.path, failure) && failure)
      throw Error("cannot remove {}: {}", file.path.string(), failure.message());
  }
  if (json) return print_json({{"folder", folder}, {"pages", files.size()}, {"bytes", bytes}});
  const std::string content = str("{} in {}", human_bytes(bytes), count_of(files.size(), "page"));
  print(clears ? str("Removed {} from {}.\n", content, printable(folder))
               : str("The disk cache holds {}, in {}.\n", content, printable(folder)));
}

}  // namespace infer::cli
