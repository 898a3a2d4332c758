#include "hub/cache.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/whole_number.h"
#include "hub/disk.h"
#include "hub/environment.h"

namespace infer::hub {
namespace {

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

Files files_below(const std::string& folder) {
  Files files;
  for (const fs::path& entry : entries_below(folder)) {
    if (const auto size = size_of(entry)) files[entry.lexically_relative(folder).generic_string()] = *size;
  }
  return files;
}

/// The commit of each revision.
std::map<std::string, std::string> read_refs(const std::string& folder) {
  std::map<std::string, std::string> refs;
  for (const auto& [revision, size] : files_below(folder + "/refs")) {
    std::string commit(trimmed(read_file(str("{}/refs/{}", folder, revision))));
    if (is_safe_path(commit)) refs[revision] = std::move(commit);
  }
  return refs;
}

}  // namespace

Cache::Cache(std::string_view repository)
    : root_(environment::cache_root()),
      name_(str("{}{}", kPrefix, replace_first(repository, "/", "--"))),
      folder_((fs::path(root_) / name_).generic_string()) {}

std::vector<std::string> Cache::repositories() {
  std::vector<std::string> names;
  for (const fs::path& entry : entries_in(environment::cache_root())) {
    const std::string name = entry.filename().generic_string();
    if (name.starts_with(kPrefix)) names.push_back(replace_first(name.substr(kPrefix.size()), "--", "/"));
  }
  return names;
}

bool Cache::has(std::string_view repository) {
  try {
    std::error_code absent;
    return fs::exists(Cache(repository).folder(), absent);
  } catch (const Error&) {  // the user has no place for a cache
    return false;
  }
}

std::string Cache::blob(std::string_view etag) const { return str("{}/blobs/{}", folder_, etag); }
std::string Cache::lock(std::string_view etag) const { return str("{}/.locks/{}/{}.lock", root_, name_, etag); }
std::string Cache::snapshot(std::string_view commit) const { return str("{}/snapshots/{}", folder_, commit); }

std::string Cache::unfinished(std::string_view commit) const {
  return str("{}/{}/unfinished/{}", folder_, kOurListings, commit);
}

std::vector<std::string> Cache::revisions() const {
  std::vector<std::string> names = {kMain};
  for (const auto& [revision, commit] : read_refs(folder_)) {
    if (revision != kMain) names.push_back(revision);
  }
  return names;
}

std::vector<std::string> Cache::commits(const std::string& revision) const {
  const std::map<std::string, std::string> refs = read_refs(folder_);
  if (revision != kMain) return {refs.contains(revision) ? refs.at(revision) : revision};
  std::map<std::string, fs::file_time_type> ages;
  for (const fs::path& entry : entries_in(folder_ + "/snapshots")) {
    std::error_code gone;
    ages[entry.filename().generic_string()] = fs::last_write_time(entry, gone);
  }
  for (const auto& [name, commit] : refs) ages.erase(commit);
  std::vector<std::string> commits;
  commits.reserve(ages.size() + 1);
  for (const auto& [commit, age] : ages) commits.push_back(commit);
  std::ranges::sort(commits, std::greater(), [&](const std::string& commit) { return ages.at(commit); });
  if (refs.contains(kMain)) commits.insert(commits.begin(), refs.at(kMain));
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

void Cache::set_revision(const std::string& revision, const std::string& commit) const {
  const auto write_ref = [&](const std::string& name, const std::string& target) {
    write_file(str("{}/refs/{}", folder_, name), target);
  };
  // The snapshot that a branch leaves behind would otherwise count as an older one of main.
  if (revision != kMain) {
    const std::string before = commits(revision)[0];
    if (before != commit && fs::exists(snapshot(before))) write_ref(before, before);
  }
  write_ref(revision, commit);
}

void Cache::begin_download(std::string_view commit, std::span<const Blob> blobs) const {
  fs::create_directories(snapshot(commit));
  for (const Blob& file : blobs) {
    if (is_stored(file)) continue;
    const fs::path link = fs::path(unfinished(commit)) / file.name;
    const fs::path target = fs::path(str("{}{}", file.path, kIncomplete)).lexically_relative(link.parent_path());
    if (!try_link(link, target)) write_file(link.string(), target.generic_string());
  }
}

void Cache::end_download(std::string_view commit, std::span<const Blob> blobs) const {
  for (const Blob& file : blobs) fs::remove(fs::path(unfinished(commit)) / file.name);
}

void Cache::tidy() const {
  remove_empty_folders(folder_ + "/snapshots");
  for (const auto& [revision, commit] : read_refs(folder_)) {
    if (!fs::exists(snapshot(commit))) fs::remove(str("{}/refs/{}", folder_, revision));
  }
  for (const char* notes : {kOurListings, kTheirListings, ".no_exist"}) {
    for (const fs::path& note : entries_in(fs::path(folder_) / notes)) {
      const std::string commit = note.stem().generic_string();
      if (is_hash(commit, kSha1Digits) && !fs::exists(snapshot(commit))) fs::remove_all(note);
    }
  }
  remove_empty_folders(folder_);
}

}  // namespace infer::hub
