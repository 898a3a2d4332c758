#include "hub/names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "base/error.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/gguf_files.h"
#include "hub/hub.h"
#include "hub/link.h"
#include "hub/misspelling.h"
#include "hub/ollama.h"
#include "hub/ollama_name.h"

namespace infer::hub {
namespace {

/// The cache spells the slash as "--", so the hub allows that in no name.
bool is_repository(std::string_view name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '/' || c == '.' || c == '_' || c == '-'; };
  return std::ranges::all_of(name, allowed) && is_safe_path(name) && name.find("--") == kNowhere &&
         std::ranges::count(name, '/') == 1;
}

/// `typed` holds a short name in place of the repository.
ModelName look_up(const ModelName& typed) {
  const std::vector<CatalogueEntry> entries = catalogue();
  const std::string name = lower_case(typed.repository);
  if (const auto entry = std::ranges::find(entries, name, &CatalogueEntry::name); entry != entries.end()) {
    const ModelName target = ModelName::from(entry->target);
    return {target.repository, typed.quant.empty() ? target.quant : typed.quant, typed.revision};
  }
  const std::optional<std::string> meant = likely_meant(typed.repository);
  const std::vector<std::string> similar = meant ? std::vector{*meant} : short_names_with(name);
  const std::string in_library =
      ollama::is_word(typed.text()) ? str(" (for Ollama's library, add a tag: {}:latest)", name) : "";
  throw Error("{} is not a file, a folder or a known model name; {}{}", quote(typed.text()),
              similar.empty() ? "give a path, org/repo, or a name that `infer list` shows"
                              : str("did you mean {}?", printable(join(similar, " or "))),
              in_library);
}

/// A number after the colon is an adapter's scale.
bool has_quant(const ModelName& name) { return name.quant.find_first_not_of("0123456789.+-") != kNowhere; }

bool may_name_file(const ModelName& name) {
  return looks_like_path(name.repository) || looks_like_path(file_name(name.revision));
}

bool is_mistyped_path(const ModelName& name) {
  return may_name_file(name) && !has_quant(name) && !Cache::has(name.repository);
}

ModelName read_plain_name(std::string_view model, bool may_be_path) {
  if (model.find("://") != kNowhere) {
    throw Error("{} is a URL of neither Hugging Face nor Ollama; download the model, and give its path", quote(model));
  }
  if (std::filesystem::path(model).has_root_path()) throw Error("cannot open {}: no such file or folder", quote(model));
  ModelName name = ModelName::from(model);
  if (name.repository.empty()) throw UsageError("the model's name is empty; give a path, org/repo or a short name");
  const bool is_ambiguous = has_repository_form(model);
  if (is_ambiguous ? may_be_path && is_mistyped_path(name) : may_name_file(name)) {
    const bool may_be_repository = is_ambiguous && !looks_like_path(file_name(name.repository));
    throw Error("cannot open {}: no such file or folder{}", quote(model),
                may_be_repository ? str("; for the repository, write hf.co/{}", printable(model)) : "");
  }
  return name;
}

}  // namespace

ModelName ModelName::from(std::string_view text) {
  ModelName name;
  if (const size_t colon = text.find(':'); colon != kNowhere) {
    name.quant = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  const size_t at = text.find('@');
  name.repository = text.substr(0, at);
  if (at != kNowhere) name.revision = text.substr(at + 1);
  return name;
}

std::string ModelName::text() const {
  return repository + (revision == kMain ? "" : "@" + revision) + (quant.empty() ? "" : ":" + quant);
}

ModelName parse_model_name(std::string_view model, bool may_be_path) {
  const std::optional<Link> linked = read_link(model);
  ModelName name = linked ? linked->name : read_plain_name(model, may_be_path);
  if (model.ends_with(':') || printable(name.quant) != name.quant) {
    throw UsageError("{} needs a quantization after the colon, such as Q4_K_M", quote(model));
  }
  if (name.quant == "latest") name.quant.clear();  // the tag that Ollama gives a repository's default
  if (name.repository.find('/') == kNowhere) name = look_up(name);
  if (!is_repository(name.repository) || !is_safe_path(name.revision)) {
    throw Error("{} is not a file, a folder or a valid org/repo", quote(model));
  }
  return name;
}

bool has_repository_form(std::string_view text) {
  return is_repository(ModelName::from(text).repository) && !text.starts_with('.');
}

std::string as_repository(const std::string& text) {
  if (!has_repository_form(text)) return text;
  const ModelName name = ModelName::from(text);
  std::error_code absent;
  const bool means_other = std::filesystem::exists(text, absent) || is_mistyped_path(name) || ollama::name_in(text);
  return means_other ? link_to(name) : text;
}

bool looks_like_path(std::string_view name) {
  constexpr std::array kExtensions = {".gguf",      ".ggml", ".safetensors", ".onnx", ".xml",
                                      ".mlpackage", ".bin",  ".pt",          ".pth",  ".json"};
  const std::string lower = lower_case(name);
  if (std::ranges::any_of(kExtensions, [&](const char* extension) { return lower.ends_with(extension); })) return true;
  if (name.find_first_of("/.~") == 0 || name.ends_with('/') || std::ranges::count(name, '/') > 1) return true;
  if (contains(name, "\\")) return true;
  const size_t slash = name.find('/');
  std::error_code absent;
  return slash != kNowhere && std::filesystem::is_directory(name.substr(0, slash), absent);
}

bool is_safe_path(std::string_view path) {
  // Windows drops the dots and spaces that end a name.
  const auto is_name = [](std::string_view step) { return step.find_first_not_of(". ") != kNowhere; };
  return std::ranges::all_of(split(path, '/'), is_name) && !contains(path, "\\") && printable(path) == path &&
         !std::filesystem::path(path).has_root_name();
}

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == kNowhere;
}

}  // namespace infer::hub
