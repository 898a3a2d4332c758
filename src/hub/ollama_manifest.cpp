#include "hub/ollama_manifest.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/whole_number.h"
#include "hub/connection.h"
#include "hub/names.h"

namespace infer::hub::ollama {
namespace {

std::string digest_in(const Json& object, std::string_view source) {
  const std::string digest = lower_case(object.at("digest").get<std::string>());
  std::string digits = digest.starts_with("sha256:") || digest.starts_with("sha256-") ? digest.substr(7) : "";
  if (!is_hash(digits, kSha256Digits)) throw Error("{} has the digest {}", source, quote(digest));
  return digits;
}

/// In Ollama's own order: files in llama.cpp's spelling, then those in its older one.
std::vector<Variant> gguf_variants(const Json& children, std::string_view source) {
  std::vector<Variant> variants;
  for (const std::string_view wanted : {"llamacpp", "ggml", ""}) {
    for (const Json& child : children) {
      std::string runner = lower_case(trimmed(child.value("runner", "")));
      if (runner != "llamacpp" && runner != "ggml" && child.value("format", "") == "gguf") runner.clear();
      if (runner != wanted) continue;
      const bool is_inline = !member(child, "layers").empty();
      variants.push_back(is_inline ? Variant{.text = dump_json(child)} : Variant{.digest = digest_in(child, source)});
    }
  }
  return variants;
}

Layer read_layer(const char* kind, const Json& layer, std::string_view source) {
  const auto size = whole_number<uint64_t>(layer.at("size"));
  if (size > kLargestFile) throw Error("{} gives an impossible size", source);
  return {kind, digest_in(layer, source), size};
}

std::vector<Layer> needed_layers(const Json& manifest, std::string_view source) {
  std::vector<Layer> layers;
  for (const Json& layer : manifest.at("layers")) {
    for (const char* kind : {"model", "adapter", "system", "params", "messages", "template", "projector"}) {
      if (layer.at("mediaType") == str("application/vnd.ollama.image.{}", kind))
        layers.push_back(read_layer(kind, layer, source));
    }
  }
  if (const Json& config = member(manifest, "config"); !config.is_null() && !config.value("digest", "").empty())
    layers.push_back(read_layer("config", config, source));
  return layers;
}

}  // namespace

Manifest::Manifest(std::string_view text, std::string_view source) {
  try {
    const Json manifest = parse_json(text, source);
    is_list = manifest.contains("manifests");
    if (is_list) {
      variants = gguf_variants(manifest.at("manifests"), source);
    } else {
      layers = needed_layers(manifest, source);
    }
  } catch (const Json::exception&) {
    throw Error("{} is not an Ollama manifest", source);
  }
}

bool Manifest::has_gguf() const { return std::ranges::count(layers, "model", &Layer::kind) > 0; }

Error no_gguf_file(std::string_view name) {
  return Error("{} has no GGUF file, as it is for MLX or Ollama's cloud; choose another tag", name);
}

}  // namespace infer::hub::ollama
