#include <algorithm>
#include <filesystem>

#include "base/log.h"
#include "hub/blob.h"
#include "hub/hub.h"
#include "hub/local.h"
#include "hub/ollama.h"
#include "hub/selection.h"

namespace infer::hub {
namespace {

namespace fs = std::filesystem;

/// One model's way from the hub into the cache.
class Download {
 public:
  /// Makes the first contact with the hub.
  Download(const ModelName& name, const Options& options)
      : name_(name),
        label_(name.text()),
        options_(options),
        cache_(name.repository),
        client_(name.repository, [this] { report(); }),
        listing_(client_.list_files()) {}

  std::string run() {
    Selection selection = select();
    if (!selection.weights.empty() && is_weight_index(selection.weights[0])) {
      fetch_index(selection.weights[0]);
      selection = select();
    }
    // Weights come last, so that whoever finds them finds the rest too.
    std::vector<RemoteFile> files;
    for (const auto* paths : {&selection.extras, &selection.settings, &selection.weights}) {
      for (const std::string& path : *paths) files.push_back(describe(path));
    }
    approve(files);
    cache_.note_listing(revision_, listing_);
    fetch(files);
    cache_.set_main(revision_);
    return cache_.snapshot(revision_) + (selection.entry.empty() ? "" : "/" + selection.entry);
  }

 private:
  Selection select() const {
    return select_files(listing_, name_, options_.tokenizer_only, cache_.snapshot(revision_));
  }

  /// The first answer fixes the commit, so that all files are of one revision.
  RemoteFile describe(const std::string& path) {
    if (!listing_.contains(path)) throw Error("{} lacks {}; choose another model", name_.repository, path);
    RemoteFile file = client_.describe(revision_, path);
    revision_ = file.commit;
    listing_[path] = file.size;
    return file;
  }

  /// The index says which shards there are, so it comes before the size is known and approved.
  void fetch_index(const std::string& path) {
    constexpr uint64_t kLargestIndex = 100'000'000;
    const RemoteFile index = describe(path);
    if (index.size > kLargestIndex) throw Error("{} of {} is too large to be one", path, name_.repository);
    download_file(client_, cache_, index, [this](uint64_t) { report(); });
  }

  void approve(const std::vector<RemoteFile>& files) const {
    uint64_t missing = 0;
    for (const RemoteFile& file : files) missing += file.size - bytes_present(cache_, file);
    if (missing == 0) return;
    fs::create_directories(cache_.root());
    if (const uint64_t room = fs::space(cache_.root()).available; room < missing) {
      throw Error("{} needs {}, and {} has {} free; make room, or set HF_HOME to another disk", label_,
                  human_bytes(missing), cache_.root(), human_bytes(room));
    }
    if (options_.confirm && !options_.confirm(label_, missing)) {
      throw Error("the download of {} ({}) was declined", label_, human_bytes(missing));
    }
  }

  void fetch(const std::vector<RemoteFile>& files) {
    std::vector<const RemoteFile*> missing;
    for (const RemoteFile& file : files) {
      if (bytes_present(cache_, file) == file.size) {
        download_file(client_, cache_, file, [this](uint64_t) { report(); });  // at most a check and a link
      } else {
        missing.push_back(&file);
      }
    }
    for (const RemoteFile* file : missing) total_ += file->size;
    uint64_t finished = 0;
    for (const RemoteFile* file : missing) {
      download_file(client_, cache_, *file, [&](uint64_t bytes) {
        done_ = std::min(finished + bytes, total_ - 1);  // the last byte counts once it is verified
        report();
      });
      finished += file->size;
    }
    done_ = total_;
    report();
  }

  void report() const {
    if (options_.progress) options_.progress(label_, done_, total_);
  }

  ModelName name_;
  std::string label_;
  const Options& options_;
  uint64_t done_ = 0;
  uint64_t total_ = 0;
  std::string revision_ = "main";
  Cache cache_;
  Client client_;
  Files listing_;
};

std::string obtain(const ModelName& name, const Options& options) {
  if (!options.refresh) {
    if (auto path = find_local(name, options.tokenizer_only, Match::exact)) return *path;
  }
  std::optional<Download> download;
  try {
    download.emplace(name, options);
  } catch (const NetworkError& error) {
    const auto path = find_local(name, options.tokenizer_only, Match::nearest);
    if (!path) throw Error("{} is not downloaded, and {}", name.text(), error.what());
    log::warning("using {}, as {}", *path, error.what());
    return *path;
  }
  return download->run();
}

}  // namespace

std::string resolve(std::string_view model, const Options& options) {
  if (std::error_code absent; fs::exists(model, absent)) return std::string(model);
  if (is_ollama_name(model)) return ollama::model_file(model);
  try {
    return obtain(parse_model_name(model), options);
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot write {}: {}; set HF_HOME to another folder", printable(error.path1().string()),
                error.code().message());
  }
}

}  // namespace infer::hub
