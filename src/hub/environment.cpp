#include "hub/environment.h"

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "base/variables.h"
#include "hub/names.h"

namespace infer::hub::environment {
namespace {

std::string expand_home(const std::string& path) {
  if (!path.starts_with("~/")) return path;
  const std::string home = variable({kHomeVariable});
  if (home.empty())
    throw Error("{} is not set, so there is no place for models; set HF_HOME to a folder", kHomeVariable);
  return home + path.substr(1);
}

/// Where the cache and the token are unless they are placed one by one. It may start with a tilde.
std::string hugging_face_home() {
  if (std::string home = variable({kHubHome}); !home.empty()) return home;
  const std::string caches = variable({"XDG_CACHE_HOME"});
  return (caches.empty() ? "~/.cache" : caches) + "/huggingface";
}

std::string url_in(const char* name, const char* usual) {
  const std::string url = variable({name});
  if (url.empty()) return usual;
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    throw Error("{} is {}; it must start with https:// or http://", name, quote(url));
  }
  return url.substr(0, url.find_last_not_of('/') + 1);
}

}  // namespace

std::string cache_root() {
  const std::string root = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return expand_home(root.empty() ? hugging_face_home() + "/hub" : root);
}

std::string ollama_cache() {
  const std::string folder = variable({kOllamaCache});
  return folder.empty() ? user_file("XDG_CACHE_HOME", ".cache", "ollama").string() : expand_home(folder);
}

std::vector<std::string> ollama_stores() {
  if (const std::string store = variable({"OLLAMA_MODELS"}); !store.empty()) return {expand_home(store)};
  // The second belongs to the service that Ollama installs on Linux.
  return {variable({kHomeVariable}) + "/.ollama/models", "/usr/share/ollama/.ollama/models"};
}

std::string endpoint() { return url_in("HF_ENDPOINT", "https://huggingface.co"); }

std::string ollama_registry() { return url_in("INFER_OLLAMA_REGISTRY", "https://registry.ollama.ai"); }

std::string token() {
  std::string text = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (text.empty()) {
    std::string file = variable({"HF_TOKEN_PATH"});
    if (file.empty()) file = hugging_face_home() + "/token";
    if (!variable({kHomeVariable}).empty()) file = expand_home(file);
    if (std::error_code absent; std::filesystem::is_regular_file(file, absent)) text = read_text_file(file);
  }
  const std::string_view token = trimmed(text);
  if (printable(token) != token) throw Error("the Hugging Face token is not one line of text; set HF_TOKEN anew");
  return std::string(token);
}

bool offline() {
  const std::string value = lower_case(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::chrono::seconds timeout() {
  constexpr int kDefault = 30;
  const int seconds = std::atoi(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str());
  return std::chrono::seconds(seconds > 0 ? seconds : kDefault);
}

}  // namespace infer::hub::environment
