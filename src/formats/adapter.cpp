#include "formats/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>

#include "base/strings.h"
#include "formats/gguf.h"
#include "formats/peft.h"
#include "formats/tensor_names.h"
#include "formats/transforms.h"
#include "formats/weight_files.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigName = "adapter_config.json";
constexpr const char* kBaseKey = "general.base_model.0.name";

struct Pair {
  Tensor a, b;

  size_t rank() const { return a.rows(); }
};

/// How a format ends the names of a matrix's factors.
struct Spelling {
  std::string_view a, b;
  bool is_a_transposed = false;
  bool is_b_transposed = false;
};

/// By the names before the endings.
std::map<std::string, Pair> pairs_in(const std::vector<Tensor>& tensors, std::span<const Spelling> spellings,
                                     const std::string& path) {
  std::map<std::string, Pair> pairs;
  for (const Tensor& tensor : tensors) {
    const auto spelling = std::ranges::find_if(spellings, [&](const Spelling& each) {
      return tensor.name.ends_with(each.a) || tensor.name.ends_with(each.b);
    });
    if (spelling == spellings.end())
      throw Error("{} holds {}, which is no LoRA factor; merge it into its base with peft", path, quote(tensor.name));
    if (tensor.shape.size() != 2 || tensor.weights() == 0 || info(tensor.encoding).decode == nullptr)
      throw Error("in {}, {} is not one matrix of floats; experts cannot be adapted", path, quote(tensor.name));
    const bool is_a = tensor.name.ends_with(spelling->a);
    Pair& pair = pairs[tensor.name.substr(0, tensor.name.size() - (is_a ? spelling->a : spelling->b).size())];
    const bool is_transposed = is_a ? spelling->is_a_transposed : spelling->is_b_transposed;
    Tensor& factor = is_a ? pair.a : pair.b;
    if (!factor.shape.empty()) throw damaged_file(path, str("it has two of {}", quote(tensor.name)));
    factor = is_transposed ? transposed(tensor) : tensor;
  }
  if (pairs.empty()) throw damaged_file(path, "it has no factors");
  return pairs;
}

void require_whole(const std::map<std::string, Pair>& pairs, const std::string& path) {
  for (const auto& [name, pair] : pairs) {
    if (pair.a.shape.empty() || pair.b.shape.empty() || pair.b.columns() != pair.rank())
      throw damaged_file(path, str("{} does not have two factors of one rank", quote(name)));
  }
}

void add_pair(const std::string& name, const Pair& pair, double scale, Checkpoint& adapter) {
  for (const bool is_a : {true, false}) {
    const Tensor& factor = is_a ? pair.a : pair.b;
    std::vector<float> values = factor.decode_all();
    for (float& value : values) {
      value *= is_a ? 1 : static_cast<float>(scale);
      if (!std::isfinite(value)) throw damaged_file(adapter.files[0], str("{} is not finite", quote(factor.name)));
    }
    adapter.tensors.push_back(
        Tensor::of_floats(str("{}{}", name, is_a ? kFactorA : kFactorB), factor.shape, std::move(values)));
  }
}

bool is_vocabulary_table(const Tensor& tensor) {
  const auto is_it = [&](const char* name) { return tensor.name.ends_with(name); };
  return std::ranges::any_of(std::array{"lm_head.weight", "embed_tokens.weight", "wte.weight"}, is_it);
}

Checkpoint read_peft(const std::string& folder) {
  constexpr std::string_view kPrefix = "base_model.model.";
  const Config config(str("{}/{}", folder, kConfigName));
  peft::refuse_variants(config);
  Checkpoint adapter;
  for (const char* name : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (adapter.files.empty() && fs::exists(fs::path(folder) / name))
      read_weight_file((fs::path(folder) / name).string(), adapter);
  }
  if (adapter.files.empty()) throw Error("{} has no adapter_model.safetensors or adapter_model.bin", folder);
  adapter.format = "peft";
  adapter.metadata.set(kBaseKey, config.text("base_model_name_or_path").value_or(""));

  if (const std::optional<Config> mapping = config.section("auto_mapping")) {
    const std::string module = mapping->text("parent_library").value_or("");
    const std::vector<std::string_view> names = split(module, '.');  // transformers.models.TYPE.modeling_TYPE
    if (names.size() == 4) adapter.metadata.set(kBaseTypeKey, std::string(names[2]));
  }

  std::vector<Tensor> factors;
  for (Tensor& tensor : std::exchange(adapter.tensors, {})) {
    constexpr std::string_view kCopy = ".base_layer.weight";
    if (tensor.name.starts_with(kPrefix)) tensor.name.erase(0, kPrefix.size());
    const bool is_copy = tensor.name.ends_with(kCopy);
    if (is_copy) tensor.name.replace(tensor.name.size() - kCopy.size(), kCopy.size(), ".weight");
    if (is_vocabulary_table(tensor)) {
      adapter.tensors.push_back(tensor);
    } else if (!is_copy) {
      factors.push_back(tensor);
    }
  }
  // An embedding's product is transposed.
  constexpr Spelling kSpellings[] = {{".lora_A.weight", ".lora_B.weight"},
                                     {".lora_embedding_B", ".lora_embedding_A", true, true}};
  const std::map<std::string, Pair> pairs = pairs_in(factors, kSpellings, adapter.files[0]);
  require_whole(pairs, adapter.files[0]);
  std::vector<std::pair<std::string, size_t>> modules;
  modules.reserve(pairs.size());
  for (const auto& [name, pair] : pairs) modules.emplace_back(name, pair.rank());
  const std::vector<double> scales = peft::scales_of(config, modules);
  for (size_t next = 0; const auto& [name, pair] : pairs) add_pair(name + ".weight", pair, scales[next++], adapter);
  return adapter;
}

Checkpoint read_gguf_adapter(const std::string& path) {
  Checkpoint adapter = read_finished_gguf(path);
  const Metadata& metadata = adapter.metadata;
  if (!is_adapter(metadata) || metadata.text("adapter.type") != "lora")
    throw Error("{} is not a LoRA adapter; give a PEFT folder, or a GGUF file of the type adapter", path);
  if (metadata.contains("adapter.alora.invocation_tokens"))
    throw Error("{} is an activated LoRA, which is not supported", path);
  constexpr Spelling kSpellings[] = {{kFactorA, kFactorB}};
  std::map<std::string, Pair> pairs = pairs_in(std::exchange(adapter.tensors, {}), kSpellings, path);
  if (const auto table = pairs.find(kEmbeddingName); table != pairs.end() && !table->second.b.shape.empty())
    table->second = {transposed(table->second.b), table->second.a};
  require_whole(pairs, path);
  const double alpha = metadata.number("adapter.lora.alpha").value_or(0);
  for (const auto& [name, pair] : pairs) add_pair(name, pair, alpha == 0 ? 1 : alpha / pair.rank(), adapter);
  return adapter;
}

}  // namespace

std::optional<std::string> peft_folder(const std::string& path) {
  const fs::path given = path;
  const bool is_file = given.filename() == "adapter_model.safetensors" || given.filename() == "adapter_model.bin";
  const fs::path folder = is_file ? fs::absolute(given).parent_path() : given;
  std::error_code absent;
  return fs::exists(folder / kConfigName, absent) ? std::optional(folder.string()) : std::nullopt;
}

bool is_adapter(const Metadata& metadata) { return metadata.text("general.type") == "adapter"; }

Checkpoint read_adapter(const std::string& path) {
  if (const std::optional<std::string> folder = peft_folder(path)) return read_peft(*folder);
  if (fs::is_directory(path)) throw Error("{} has no {}; give a PEFT folder, or a GGUF adapter", path, kConfigName);
  return read_gguf_adapter(path);
}

Error adapter_is_no_model(const std::string& path) {
  const std::string base = peft_folder(path)
                               ? Config(str("{}/{}", path, kConfigName)).text("base_model_name_or_path").value_or("")
                               : read_gguf(path).metadata.text(kBaseKey).value_or("");
  return Error("{} is a LoRA adapter, which only changes another model; give it to --lora, and its base{} as the model",
               path, base.empty() ? "" : " " + quote(base));
}

}  // namespace infer
