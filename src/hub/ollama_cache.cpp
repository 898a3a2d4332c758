#include "hub/ollama_cache.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/variables.h"
#include "hub/blob.h"
#include "hub/checksum.h"
#include "hub/disk.h"
#include "hub/environment.h"
#include "hub/names.h"
#include "hub/ollama_manifest.h"

namespace infer::hub::ollama {
namespace {

constexpr const char* kComplete = "manifests";
constexpr const char* kUnfinished = "unfinished";

std::vector<Entry> manifests_in(const fs::path& root, const char* folder) {
  if (root.empty()) return {};
  std::vector<Entry> found;
  for (const fs::path& file : entries_below(root / folder)) {
    const fs::path place = file.lexically_relative(root / folder);
    if (std::distance(place.begin(), place.end()) != 3 || !size_of(file)) continue;
    const std::string name = short_name(place.parent_path().generic_string() + ":" + place.filename().string());
    found.push_back({.name = name,
                     .manifest = file.generic_string(),
                     .blobs = (root / "layers/").generic_string(),
                     .is_ours = true});
  }
  return found;
}

}  // namespace

std::vector<Entry> cached_entries() { return manifests_in(environment::ollama_cache(), kComplete); }
std::vector<Entry> unfinished_entries() { return manifests_in(environment::ollama_cache(), kUnfinished); }

RegistryCache::RegistryCache() : root_(environment::ollama_cache()) {
  if (root_.empty()) {
    throw Error("{} is not set, so there is no place for models; set {} to a folder", kHomeVariable,
                environment::kOllamaCache);
  }
  for (const std::string& store : environment::ollama_stores()) {
    if (std::error_code absent; fs::equivalent(root_, store, absent))
      throw Error("{} is Ollama's own store; set {} to another folder", root_, environment::kOllamaCache);
  }
}

std::string RegistryCache::layer(const std::string& digest) const { return str("{}/layers/{}", root_, digest); }
std::string RegistryCache::lock(const std::string& digest) const { return str("{}/locks/{}", root_, digest); }

void RegistryCache::begin(const Reference& model, const std::string& manifest) const {
  write_file(manifest_in(kUnfinished, model), manifest);
}

void RegistryCache::finish(const Reference& model, const std::string& manifest) const {
  write_file(manifest_in(kComplete, model), manifest);
  fs::remove(manifest_in(kUnfinished, model));
  remove_unused();
}

std::optional<uint64_t> RegistryCache::remove(const Reference& model) const {
  bool found = false;
  for (const char* folder : {kUnfinished, kComplete}) {
    found |= fs::remove(manifest_in(folder, model));
    remove_empty_folders(fs::path(root_) / folder);
  }
  return found ? std::optional(remove_unused()) : std::nullopt;
}

std::string RegistryCache::link_shards(const std::vector<std::string>& files) const {
  Checksum identity;
  for (const std::string& file : files) identity.add(fs::absolute(file).string());
  const auto link = [&](size_t index) {
    return str("{}/shards/{}/model-{:05}-of-{:05}.gguf", root_, identity.digits(), index + 1, files.size());
  };
  for (size_t index = 0; index < files.size(); ++index) {
    if (!try_link(link(index), fs::absolute(files[index])) && !fs::exists(link(index)))
      fs::create_hard_link(files[index], link(index));
  }
  return link(0);
}

std::string RegistryCache::manifest_in(const char* folder, const Reference& model) const {
  std::string path = (fs::path(root_) / folder / model.repository / model.tag).generic_string();
  for (const Entry& entry : manifests_in(root_, folder)) {
    if (lower_case(entry.manifest) == lower_case(path)) return entry.manifest;
  }
  return path;
}

// Another process may be downloading. It writes an unfinished manifest, then layers, then the complete manifest, and
// removes the unfinished one last. Reading in the order below therefore finds a manifest for each layer of its.
uint64_t RegistryCache::remove_unused() const {
  const std::vector<fs::path> layers = entries_in(root_ + "/layers");
  std::set<std::string> used;
  for (const char* folder : {kUnfinished, kComplete}) {
    for (const Entry& entry : manifests_in(root_, folder)) {
      try {
        const Manifest manifest(read_file(entry.manifest), entry.manifest);
        for (const Layer& part : manifest.layers) used.insert(part.digest);
      } catch (const Error& error) {
        log::debug("{}", error.what());
      }
    }
  }
  uint64_t freed = 0;
  for (const fs::path& file : layers) {
    const std::string digest = file.stem().generic_string();
    if (is_hash(digest, kSha256Digits) && !used.contains(digest) && !is_downloading(lock(digest)))
      freed += remove_file(file);
  }
  for (const fs::path& link : entries_below(root_ + "/shards")) {
    const bool is_orphan = fs::is_symlink(link) ? !size_of(link) : size_of(link) && fs::hard_link_count(link) == 1;
    if (is_orphan) freed += remove_file(link);
  }
  remove_empty_folders(root_ + "/shards");
  return freed;
}

}  // namespace infer::hub::ollama
