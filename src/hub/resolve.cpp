#include "base/log.h"
#include "base/variables.h"
#include "hub/cache.h"
#include "hub/client.h"
#include "hub/disk.h"
#include "hub/environment.h"
#include "hub/hub.h"
#include "hub/local.h"
#include "hub/ollama.h"
#include "hub/own_folder.h"
#include "hub/selection.h"
#include "hub/transfer.h"

namespace infer::hub {
namespace {

/// One model's way from the hub into the cache.
class Download {
 public:
  /// Makes the first contact with the hub.
  Download(const ModelName& name, const Options& options)
      : name_(name),
        tokenizer_only_(options.tokenizer_only),
        without_projector_(options.without_projector || options.tokenizer_only),
        revision_(name.revision),
        cache_(name.repository),
        transfer_(name.text(), options),
        client_(name, transfer_.heartbeat()),
        listing_(client_.list_files(revision_)) {}

  std::string run() {
    Selection selection = select();
    if (!selection.weights.empty() && is_weight_index(selection.weights[0])) {
      fetch_index(selection.weights[0]);
      selection = select();
    }
    if (without_projector_) std::erase_if(selection.extras, is_projector);
    // Weights come last, so that whoever finds them finds the rest too.
    std::vector<Blob> blobs;
    for (const auto* paths : {&selection.extras, &selection.settings, &selection.weights}) {
      for (const std::string& path : *paths) blobs.push_back(describe(path));
    }
    transfer_.approve(blobs, {cache_.root(), environment::kHubHome});
    cache_.note_listing(revision_, listing_);
    // A snapshot that no revision names counts as an older one of main, so any other is named before it fills.
    if (name_.revision != kMain) cache_.set_revision(name_.revision, revision_);
    cache_.begin_download(revision_, blobs);
    transfer_.fetch(client_.connection(), blobs);
    cache_.end_download(revision_, blobs);
    if (name_.revision == kMain) cache_.set_revision(kMain, revision_);
    return cache_.snapshot(revision_) + (selection.entry.empty() ? "" : "/" + selection.entry);
  }

 private:
  Selection select() const { return select_files(listing_, name_, tokenizer_only_, cache_.snapshot(revision_)); }

  /// The first answer fixes the commit, so that all files are of one revision.
  Blob describe(const std::string& path) {
    if (!listing_.contains(path)) throw Error("{} lacks {}; choose another model", name_.repository, path);
    const RemoteFile file = client_.describe(revision_, path);
    revision_ = file.commit;
    listing_[path] = file.size;
    return {.name = path,
            .url = file.url,
            .checksum = file.etag,
            .size = file.size,
            .path = cache_.blob(file.etag),
            .lock = cache_.lock(file.etag),
            .link = str("{}/{}", cache_.snapshot(revision_), path),
            .is_editable = path.ends_with(".json") || path.ends_with(".jinja") || path.ends_with(".txt")};
  }

  /// The index says which shards there are, so it comes before the size is known and approved.
  void fetch_index(const std::string& path) {
    constexpr uint64_t kLargestIndex = 100'000'000;
    Blob index = describe(path);
    if (index.size > kLargestIndex) throw Error("{} of {} is too large to be one", path, name_.repository);
    transfer_.fetch_unasked(client_.connection(), index);
  }

  ModelName name_;
  bool tokenizer_only_;
  bool without_projector_;
  std::string revision_;
  Cache cache_;
  Transfer transfer_;
  Client client_;
  Files listing_;
};

std::string obtain(const ModelName& name, const Options& options) {
  if (!options.refresh || environment::offline()) {
    const Match match = options.refresh ? Match::certain : Match::exact;
    if (auto path = find_local(name, options.tokenizer_only, match)) return *path;
  }
  std::optional<Download> download;
  try {
    download.emplace(name, options);
  } catch (const NetworkError& error) {
    if (options.refresh) throw Error("{} cannot be pulled, as {}", name.text(), error.what());
    const auto path = find_local(name, options.tokenizer_only, Match::nearest);
    if (!path) throw Error("{} is not downloaded, and {}", name.text(), error.what());
    log::warning("using {}, as {}", *path, error.what());
    return *path;
  }
  return download->run();
}

}  // namespace

void forbid_downloads() { set_variable("HF_HUB_OFFLINE", "1"); }

std::string resolve(std::string_view model, const Options& options) {
  if (std::error_code absent; fs::exists(model, absent)) {
    std::string path(model);
    if (!fs::is_directory(path, absent)) return path;
    // Guides have people make a folder with the repository's name, and pulling that folder would do nothing.
    const bool pulls_repository = options.refresh && has_repository_form(path) && !is_model_folder(path);
    if (!pulls_repository) return model_in_folder(path, options.tokenizer_only);
  }
  const std::optional<std::string> entry = ollama::name_in(model);
  try {
    return entry ? ollama::obtain(*entry, model, options) : obtain(parse_model_name(model, !options.refresh), options);
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot write {}: {}; set {} to another folder", printable(error.path1().string()),
                error.code().message(), entry ? environment::kOllamaCache : environment::kHubHome);
  }
}

}  // namespace infer::hub
