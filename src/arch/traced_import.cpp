// A decoder that was recovered from an OpenVINO or Core ML graph. Tracing leaves out windows and the softcap of scores,
// and Core ML rounds every setting to a half. So the model is built from config.json, and compared with the graph.
#include <algorithm>
#include <cmath>
#include <filesystem>

#include "arch/folder_import.h"
#include "arch/network.h"

namespace infer {
namespace {

using graphs::Decoder;

constexpr std::string_view kTracedTypes[] = {"llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text"};

/// The graph may hold it as a BF16, or as a half, which may be subnormal.
bool is_about(double found, double wanted, double doubt = 0) {
  return std::abs(found - wanted) <= 0x1p-7 * std::abs(wanted) + 0x1p-24 + doubt;
}

class Comparison {
 public:
  Comparison(const graphs::GraphFile& file, const Decoder& decoder) : file_(file), decoder_(decoder) {}

  /// Before the import, which would speak of tensors.
  void check_sizes(const Config& config) const {
    require(config.text("model_type").value_or("").starts_with("gemma") == (decoder_.sizes.at(Decoder::kIsGelu) != 0),
            "model_type");
    for (const char* key : {"num_hidden_layers", "hidden_size", "intermediate_size", "head_dim", "num_attention_heads",
                            "num_key_value_heads"}) {
      if (const std::optional<double> size = config.number(key)) require(*size == decoder_.sizes.at(key), key);
    }
  }

  void check_arithmetic(const Graph& built) const {
    double softcap = 0;
    for (const Graph::Node& node : built.nodes()) {
      if (const auto* embed = std::get_if<Embed>(&node.op)) check(Decoder::kEmbeddingScale, embed->scale);
      if (const auto* norm = std::get_if<Norm>(&node.op)) check("rms_norm_eps", norm->epsilon);
      if (const auto* rope = std::get_if<Rope>(&node.op))
        check_rope(decoder_.ropes.at(node.layer - 1), *rope->parameters);
      if (const auto* attention = std::get_if<Attention>(&node.op)) {
        check(Decoder::kAttentionScale, attention->scale);
        require(static_cast<double>(attention->head_size) == decoder_.sizes.at("head_dim"), "head_dim");
      }
      if (const auto* last = std::get_if<Elementwise>(&node.op);
          last != nullptr && last->activation == Activation::tanh)
        softcap = last->scale;
    }
    check("final_logit_softcapping", softcap);
  }

 private:
  void check(const char* key, double wanted) const { require(is_about(decoder_.sizes.at(key), wanted), key); }

  void check_rope(const Decoder::RopeParameters& found, const RopeParameters& wanted) const {
    const auto agree = [&](double own, float other) { return is_about(own, other, found.doubt()); };
    require(std::ranges::equal(found.frequencies, wanted.frequencies, agree) &&
                is_about(found.magnitude, wanted.magnitude, found.noise),
            "RoPE");
  }

  void require(bool holds, std::string_view what) const {
    if (holds) return;
    throw Error("{} and {}/config.json disagree on the {}; use the config.json of the model that was exported",
                file_.path, file_.folder, what);
  }

  const graphs::GraphFile& file_;
  const Decoder& decoder_;
};

}  // namespace

Checkpoint import_traced(const graphs::GraphFile& file) {
  const Decoder decoder = graphs::read_decoder(file);
  if (!std::filesystem::exists(file.folder + "/config.json"))
    throw Error("{} needs the config.json and the tokenizer's files of the model that was exported; copy them into {}",
                file.path, file.folder);
  const Config config(file.folder + "/config.json");
  if (std::ranges::count(kTracedTypes, config.text("model_type").value_or("")) == 0)
    throw config.unsupported("model_type", str("{} in this format", join(kTracedTypes, ", ")));
  const Comparison comparison(file, decoder);
  comparison.check_sizes(config);
  Checkpoint checkpoint = import_model(config, decoder.weights, file.folder);
  comparison.check_arithmetic(build_graph(checkpoint).graph);
  if (file.format == graphs::Format::coreml)  // its folder may be anyone's downloads
    checkpoint.metadata.set("general.name", std::filesystem::path(file.path).stem().string());
  return checkpoint;
}

}  // namespace infer
