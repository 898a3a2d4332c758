// A decoder that was recovered from an ONNX graph, as a model of one of our families.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "arch/folder_import.h"

namespace infer {
namespace {

/// The settings beside the graph give only what the graph cannot.
Config settings_in(const std::string& folder) {
  if (std::filesystem::exists(folder + "/genai_config.json")) {
    if (const auto model = Config(folder + "/genai_config.json").section("model")) return *model;
  }
  if (std::filesystem::exists(folder + "/config.json")) return Config(folder + "/config.json");
  throw Error("{} has no genai_config.json or config.json; keep the files of the export together", folder);
}

/// The base that the first two frequencies stand for, as someone would have written it.
double base_of(const std::vector<double>& frequencies) {
  return std::stod(str("{:.4g}", std::pow(frequencies[0] / frequencies[1], frequencies.size())));
}

/// Whatever scaling the frequencies had becomes a divisor of each.
void add_scaling(const graphs::Decoder::RopeParameters& rope, Checkpoint& checkpoint) {
  const size_t pairs = rope.frequencies.size();
  const double base = base_of(rope.frequencies);
  std::vector<float> divisors;
  bool is_scaled = false;
  for (size_t i = 0; i < pairs; ++i) {
    const double plain = std::pow(base, -static_cast<double>(i) / static_cast<double>(pairs));
    divisors.push_back(static_cast<float>(plain / rope.frequencies[i]));
    is_scaled |= std::abs(plain - rope.frequencies[i]) > 1e-5 * plain + rope.doubt();
  }
  if (is_scaled) checkpoint.tensors.push_back(Tensor::of_floats("rope_freqs.weight", {pairs}, divisors));
  if (rope.magnitude != 1) {
    checkpoint.metadata.set(str("{}.rope.scaling.attn_factor", *checkpoint.metadata.text("general.architecture")),
                            static_cast<float>(rope.magnitude));
  }
}

}  // namespace

Checkpoint import_onnx(const graphs::GraphFile& file) {
  graphs::Decoder decoder = graphs::read_decoder(file);
  const graphs::Decoder::RopeParameters& rope = decoder.ropes[0];
  const std::vector<double>& frequencies = rope.frequencies;
  const auto is_usual = [](double frequency) { return frequency > 1e-30 && frequency < 2; };
  if (frequencies.size() < 2 || 2 * static_cast<double>(frequencies.size()) != decoder.sizes.at("head_dim") ||
      !std::ranges::all_of(frequencies, is_usual) ||
      !(std::pow(frequencies[0] / frequencies[1], frequencies.size()) < 1e30) || frequencies[0] <= frequencies[1]) {
    throw Error("{} has rotary positions that are not supported: they must turn whole heads, ever more slowly",
                file.path);
  }
  const Config settings = settings_in(file.folder);
  const auto has = [&](const char* name) { return decoder.weights.find(name) != nullptr; };
  const bool is_qwen2 = settings.text(settings.mentions("type") ? "type" : "model_type") == "qwen2";
  Json config = decoder.sizes;
  config["model_type"] = has("layers.0.self_attn.q_norm.weight") ? "qwen3" : is_qwen2 ? "qwen2" : "llama";
  config["max_position_embeddings"] = rope.positions > 0 ? rope.positions : settings.count("max_position_embeddings");
  config["rope_theta"] = base_of(frequencies);
  config["tie_word_embeddings"] = !has("lm_head.weight");
  Checkpoint checkpoint = import_model(Config(file.path, std::make_shared<const Json>(std::move(config))),
                                       std::move(decoder.weights), file.folder);
  add_scaling(rope, checkpoint);
  return checkpoint;
}

}  // namespace infer
