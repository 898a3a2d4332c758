#include "hub/cache.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/strings.h"
#include "base/whole_number.h"
#include "hub/environment.h"

namespace infer::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "models--";

// Both hold listings of the same shape. Ours are kept apart because huggingface_hub, on finding one of its own,
// refuses offline a snapshot that lacks any file, even the README.
constexpr const char* kOurListings = "infer";
constexpr const char* kTheirListings = "trees";

std::string replace_first(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  const size_t at = result.find(from);
  return at == std::string::npos ? result : result.replace(at, from.size(), to);
}

/// Nothing if the folder is absent, and what can be read if it is not ours.
template <class Iterator>
std::vector<fs::path> entries_of(const std::string& folder) {
  std::vector<fs::path> entries;
  std::error_code failure;
  for (Iterator entry(folder, fs::directory_options::skip_permission_denied, failure); !failure && entry != Iterator();
       entry.increment(failure)) {
    entries.push_back(entry->path());
  }
  return entries;
}

Files files_below(const std::string& folder) {
  Files files;
  for (const fs::path& entry : entries_of<fs::recursive_directory_iterator>(folder)) {
    if (const auto size = size_of(entry)) files[entry.lexically_relative(folder)] = *size;
  }
  return files;
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(with_parents(path));
  file.write(content);
  file.commit();
}

}  // namespace

Cache::Cache(std::string_view repository)
    : root_(environment::cache_root()),
      name_(str("{}{}", kPrefix, replace_first(repository, "/", "--"))),
      folder_(fs::path(root_) / name_) {}

std::vector<std::string> Cache::repositories() {
  std::vector<std::string> names;
  for (const fs::path& entry : entries_of<fs::directory_iterator>(environment::cache_root())) {
    const std::string name = entry.filename();
    if (name.starts_with(kPrefix)) names.push_back(replace_first(name.substr(kPrefix.size()), "--", "/"));
  }
  return names;
}

std::string Cache::blob(std::string_view etag) const { return str("{}/blobs/{}", folder_, etag); }
std::string Cache::partial_blob(std::string_view etag) const { return blob(etag) + ".incomplete"; }
std::string Cache::lock(std::string_view etag) const { return str("{}/.locks/{}/{}.lock", root_, name_, etag); }
std::string Cache::snapshot(std::string_view commit) const { return str("{}/snapshots/{}", folder_, commit); }

std::vector<std::string> Cache::commits() const {
  std::map<std::string, fs::file_time_type> ages;
  for (const fs::path& entry : entries_of<fs::directory_iterator>(folder_ + "/snapshots")) {
    std::error_code gone;
    ages[entry.filename()] = fs::last_write_time(entry, gone);
  }
  std::string main;
  for (const auto& [branch, size] : files_below(folder_ + "/refs")) {
    const std::string commit(trimmed(read_file(str("{}/refs/{}", folder_, branch))));
    if (branch == "main") main = commit;
    ages.erase(commit);
  }
  std::vector<std::string> commits;
  commits.reserve(ages.size() + 1);
  for (const auto& [commit, age] : ages) commits.push_back(commit);
  std::ranges::sort(commits, std::greater(), [&](const std::string& commit) { return ages.at(commit); });
  if (is_safe_path(main)) commits.insert(commits.begin(), main);
  return commits;
}

Files Cache::present_files(std::string_view commit) const { return files_below(snapshot(commit)); }

std::optional<Files> Cache::listed_files(std::string_view commit) const {
  for (const char* listings : {kOurListings, kTheirListings}) {
    const std::string path = str("{}/{}/{}.json", folder_, listings, commit);
    if (!size_of(path)) continue;
    try {
      const Json listing = read_json(path);
      Files files;
      for (const auto& [name, file] : listing.at("files").get_ref<const Json::object_t&>()) {
        if (is_safe_path(name)) files[name] = whole_number<uint64_t>(file.at("size"));
      }
      return files;
    } catch (const std::exception& error) {
      log::debug("ignoring {}: {}", path, error.what());
    }
  }
  return std::nullopt;
}

void Cache::note_listing(std::string_view commit, const Files& files) const {
  Json::object_t entries;
  for (const auto& [name, size] : files) entries.emplace_back(name, Json{{"size", size}});
  write_file(str("{}/{}/{}.json", folder_, kOurListings, commit), dump_json({{"files", std::move(entries)}}));
}

void Cache::link(std::string_view commit, std::string_view path, std::string_view etag) const {
  const fs::path link = with_parents(str("{}/{}", snapshot(commit), path));
  const fs::path aside = str("{}.{}.link", blob(etag), getpid());  // another process may be making the same link
  fs::remove(aside);
  fs::create_symlink(fs::path(blob(etag)).lexically_relative(link.parent_path()), aside);
  fs::rename(aside, link);
}

void Cache::set_main(std::string_view commit) const { write_file(folder_ + "/refs/main", commit); }

std::optional<uint64_t> size_of(const std::string& path) {
  std::error_code absent;
  const uint64_t size = fs::file_size(path, absent);
  return absent ? std::nullopt : std::optional(size);
}

std::string with_parents(std::string path) {
  fs::create_directories(fs::path(path).parent_path());
  return path;
}

}  // namespace infer::hub
