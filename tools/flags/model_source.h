// A model with its LoRA adapters and its vision tower, from the names on a command line.
#pragma once

#include <string>
#include <vector>

#include "hub/hub.h"
#include "infer/model.h"
#include "tools/flags/flags.h"

namespace infer::cli {

constexpr const char* kModelFlag = "-m,--model,-hf MODEL";
constexpr const char* kModelHelp =
    "A GGUF file, a model folder, org/repo[:QUANT], ollama:NAME, or a name from `infer list`";

void add_model_flag(Flags& flags, std::string& model);

/// The local path of a model, after any download, which says its size and shows its progress.
std::string fetch_model(const std::string& model, hub::Options options = {});

/// Empty if the repack cache is switched off, or has no place.
std::string repack_cache_folder();

class ModelSource {
 public:
  explicit ModelSource(std::string model = "") : name(std::move(model)) {}
  void add_adapter_flag(Flags& flags, const std::string& help);
  void add_mmproj_flags(Flags& flags);

  /// Downloads what is missing.
  ModelSource& fetch();
  /// The rest need fetch(). Throws if `output` is one of the files that they are made of.
  void refuse_as_output(const std::string& output) const;
  Model open() const;
  /// For a model that is going to run. It keeps the weights of a packed folder in the repack cache.
  Model open_to_run() const;

  std::string name;
  std::string path;
  std::vector<Adapter> adapters;      ///< as they were typed
  std::optional<std::string> mmproj;  ///< as Model takes it

 private:
  Model open(const RepackCache* cache) const;

  std::vector<Adapter> fetched_;
  bool has_no_mmproj_ = false;
};

}  // namespace infer::cli
