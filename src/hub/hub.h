// Model names: from what a user types to a local path, by way of the Hugging Face hub or Ollama.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"

namespace infer::hub {

struct Options {
  /// Counts the bytes of all missing files together; the total is 0 until their size is known. It is called about
  /// once a second even when nothing arrives. What it throws comes out of resolve(), and partial files are kept.
  Progress progress;
  /// Asked once, with the bytes still to fetch, if there are any. False ends the download with an Error.
  std::function<bool(std::string_view name, uint64_t bytes)> confirm;
  bool tokenizer_only = false;     ///< leave out a folder's weights
  bool without_projector = false;  ///< leave out the mmproj file that comes with a GGUF file
  bool refresh = false;            ///< get the newest revision and check what is cached of it, or fail
};

/// The GGUF file or model folder that `model` stands for: a path, `org/repo[:QUANT]`, `[ollama:]name:tag`, a link or a
/// catalogue name. Downloads what is missing, and uses no network if nothing is.
std::string resolve(std::string_view model, const Options& options = {});

/// For the rest of this process, as if it were offline.
void forbid_downloads();

/// Whether `model` stands for a model of Ollama's, in its store or its registry.
bool is_ollama_name(std::string_view model);

/// What a model of Ollama's adds to its GGUF file. Other models have the empty one.
struct Preset {
  std::string system;
  std::string messages;               ///< a JSON list that opens each conversation, or nothing
  std::string parameters = "{}";      ///< a JSON object
  std::vector<std::string> adapters;  ///< the paths of LoRA adapters
  std::string name;                   ///< with its tag
  std::string go_template;
  std::string renderer;   ///< the name of a chat format that is built into Ollama
  std::string projector;  ///< the path of an mmproj file
};

Preset preset_of(std::string_view model);

struct LocalModel {
  std::string name;    ///< resolve() turns it into `path`
  std::string format;  ///< "gguf", "safetensors" or "pytorch"
  uint64_t bytes = 0;
  std::string path;
};

/// The complete language models in the caches and in Ollama's store, by name.
std::vector<LocalModel> list_local();

struct CatalogueEntry {
  std::string name;
  std::string target;  ///< org/repo[:QUANT]
  std::string description;
  uint64_t bytes = 0;  ///< roughly; 0 if not known
};

std::vector<CatalogueEntry> catalogue();

}  // namespace infer::hub
