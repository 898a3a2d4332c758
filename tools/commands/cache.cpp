// infer cache: shows or clears the disk cache and the repack cache.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cache/page_files.h"
#include "library/repack_cache.h"
#include "tools/commands/commands.h"
#include "tools/flags/disk_cache_flag.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

struct Content {
  size_t files = 0;
  uint64_t bytes = 0;
};

/// A file that cannot be removed does not stop the others. `failure` tells of the first.
Content count(const CacheFolder& folder, bool clears, std::string& failure) {
  Content content;
  for (const CacheFolder::File& file : folder.list()) {
    content = {content.files + 1, content.bytes + file.bytes};
    if (std::error_code cause; clears && !std::filesystem::remove(file.path, cause) && cause && failure.empty())
      failure = str("cannot remove {}: {}", file.path.string(), cause.message());
  }
  return content;
}

}  // namespace

void cache_command(Flags& flags) {
  std::vector<std::string> words;
  bool clears = false;
  bool json = false;
  flags.add_words("[clear]", words, "Remove all of it. Running programs go on");
  flags.add("--clear", clears, "");
  flags.hide();
  flags.add("--json", json,
            "Print one JSON object with the `folder`, the `pages` and `bytes` that it held, and what is `repacked`");
  if (!flags.parse("infer cache clear")) return;
  for (const std::string& word : words) {
    if (word != "clear") throw UsageError("{} was not expected; use `infer cache` or `infer cache clear`", quote(word));
    clears = true;
  }
  const std::string folder = disk_cache_folder();
  if (folder.empty()) throw Error("there is no home folder and INFER_DISK_CACHE is not set, so there is no disk cache");
  if (std::error_code absent;
      exists(std::filesystem::symlink_status(folder, absent)) && !std::filesystem::is_directory(folder, absent))
    throw Error("{} is not a folder, so there is no disk cache", folder);

  std::string failure;
  const Content pages = count(PageFiles(folder), clears, failure);
  const Content models = count(RepackCache(repack_cache_folder()), clears, failure);
  if (!failure.empty()) throw Error("{}", failure);
  if (json) {
    return print_json(
        {{"folder", folder},
         {"pages", pages.files},
         {"bytes", pages.bytes},
         {"repacked", {{"folder", repack_cache_folder()}, {"models", models.files}, {"bytes", models.bytes}}}});
  }
  const auto report = [&](std::string_view title, const Content& content, std::string_view item,
                          const std::string& place) {
    const std::string amount = str("{} in {}", human_bytes(content.bytes), count_of(content.files, item));
    print(clears ? str("Removed {} from {}.\n", amount, printable(place))
                 : str("The {} cache holds {}, in {}.\n", title, amount, printable(place)));
  };
  report("disk", pages, "page", folder);
  if (models.files > 0) report("repack", models, "model", repack_cache_folder());
}

}  // namespace infer::cli
