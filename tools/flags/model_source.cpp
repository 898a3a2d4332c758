#include "tools/flags/model_source.h"

#include <cctype>
#include <cmath>
#include <filesystem>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/signals.h"
#include "base/strings.h"
#include "base/variables.h"
#include "formats/adapter.h"
#include "formats/gguf.h"
#include "formats/graphs/decoder.h"
#include "library/opening.h"
#include "library/repack_cache.h"
#include "library/tower_file.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

bool confirm_download(std::string_view name, uint64_t bytes) {
  constexpr uint64_t kWorthAsking = 5'000'000'000;
  if (bytes <= kWorthAsking || !standard(Stream::in).is_terminal() || !standard(Stream::err).is_terminal()) {
    log::info("downloading {} ({})", name, human_bytes(bytes));
    return true;
  }
  standard(Stream::err).write(str("Download {} ({})? [y/N] ", printable(name), human_bytes(bytes)));
  std::string answer;
  read_some(standard(Stream::in), "stdin", answer);
  return lower_case(answer).starts_with('y');
}

Adapter parse_adapter(std::string_view flag, const std::string& text) {
  const size_t colon = text.rfind(':');
  if (text.empty() || colon == 0) throw UsageError("{} takes PATH or PATH:SCALE, not {}", flag, quote(text));
  if (std::error_code absent; colon == std::string::npos || fs::exists(text, absent)) return {text};
  Adapter adapter = {text.substr(0, colon)};
  char* end = nullptr;
  adapter.scale = std::strtof(&text[colon + 1], &end);
  if (*end == '\0' && end != &text[colon + 1] && std::isfinite(adapter.scale)) return adapter;
  if (std::error_code absent; !fs::exists(adapter.name, absent)) return {text};  // org/repo:QUANT
  throw UsageError("the scale in {} {} is not a number", flag, quote(text));
}

void refuse_file_in(const fs::path& folder, const std::string& output) {
  for (const auto& entry : fs::directory_iterator(folder)) {
    const fs::path kind = entry.path().extension();
    if (kind != ".gguf" && kind != ".npy") refuse_same_file(entry.path().string(), output);  // those are our outputs
  }
}

void refuse_file_of(const std::string& path, const std::string& output) {
  const std::optional<std::string> folder = peft_folder(path) ? peft_folder(path) : model_folder(path);
  if (!folder) {
    for (const std::string& shard : read_gguf(path).files) refuse_same_file(shard, output);
    return;
  }
  refuse_file_in(*folder, output);
  const std::optional<graphs::GraphFile> graph = graphs::find_graph(path);
  if (!graph) return;
  if (!fs::is_directory(graph->path)) return refuse_file_in(fs::absolute(graph->path).parent_path(), output);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(graph->path))
    refuse_same_file(entry.path().string(), output);
}

}  // namespace

void add_model_flag(Flags& flags, std::string& model) { flags.add(kModelFlag, model, kModelHelp); }

std::string fetch_model(const std::string& model, hub::Options options) {
  if (model.empty()) throw UsageError("no model was given; name one with -m, or see `infer list`");
  ProgressBar bar(ProgressBar::Unit::bytes);
  options.progress = bar.callback();
  options.confirm = confirm_download;
  return hub::resolve(model, options);
}

std::string repack_cache_folder() {
  const std::string named = variable({"INFER_REPACK_CACHE"});
  if (lower_case(named) == "off" || named == "0") return "";
  return named.empty() ? user_file("XDG_CACHE_HOME", ".cache", "repacked").string() : named;
}

void ModelSource::add_adapter_flag(Flags& flags, const std::string& help) {
  flags.add_reader("--lora,--lora-scaled PATH[:SCALE]", help,
                   [this](auto flag, const std::string& text) { adapters.push_back(parse_adapter(flag, text)); });
}

void ModelSource::add_mmproj_flags(Flags& flags) {
  flags.add("--mmproj,-mm FILE", mmproj, "The vision tower's file. Default: the one within the model or beside it");
  flags.add("--no-mmproj,--no-mmproj-auto", has_no_mmproj_, "Go without the vision tower");
}

ModelSource& ModelSource::fetch() {
  if (has_no_mmproj_) mmproj = "";
  path = fetch_model(name, {.without_projector = mmproj.has_value()});
  fetched_ = adapters;
  for (Adapter& adapter : fetched_) adapter.name = fetch_model(adapter.name);
  return *this;
}

void ModelSource::refuse_as_output(const std::string& output) const {
  refuse_file_of(path, output);
  const std::optional<std::string> tower = mmproj ? mmproj : mmproj_beside(path);
  if (tower) refuse_same_file(*tower, output);
  for (const Adapter& adapter : fetched_) refuse_file_of(adapter.name, output);
}

// Ollama's entry adds to its file.
Model ModelSource::open(const RepackCache* cache) const {
  return open_model(hub::is_ollama_name(name) ? name : path, fetched_, mmproj, cache);
}

Model ModelSource::open() const { return open(nullptr); }

Model ModelSource::open_to_run() const {
  if (repack_cache_folder().empty()) return open();
  ProgressBar bar(ProgressBar::Unit::bytes);
  const RepackCache cache(repack_cache_folder(), RepackCache::kUsualSize,
                          [show = bar.callback()](std::string_view /*file*/, uint64_t done, uint64_t total) {
                            show("repacking for later starts", done, total);
                          });
  return open(&cache);
}

}  // namespace infer::cli
