// Each packed format against its own tool. INFER_PACKED_MODELS names another folder that make_packed.py wrote.
#include "formats/packed/packed.h"

#include <zlib.h>

#include <nlohmann/json.hpp>

#include <cmath>
#include <filesystem>
#include <numeric>
#include <set>

#include "base/files.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "formats/graphs/decoder.h"
#include "kernels/blocks/half.h"
#include "library/opening.h"
#include "quantize/convert.h"
#include "quantize/encode.h"
#include "tests/support/models.h"
#include "tests/support/running.h"

namespace infer::test {
namespace {

using namespace std::string_view_literals;

std::string all_models() {
  const char* other = std::getenv("INFER_PACKED_MODELS");
  return other != nullptr ? other : fixture("packed");
}

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(all_models())) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::vector<double> log_probabilities(std::span<const float> logits) {
  const double peak = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  std::vector<double> result;
  for (const float logit : logits) result.push_back(logit - peak - std::log(sum));
  return result;
}

class Packed : public ::testing::TestWithParam<std::string> {
 protected:
  /// The rows that transformers gave.
  std::vector<float> logits_of(const Model& model, const char* device) const {
    const auto tokens = expected_["tokens"].get<std::vector<Token>>();
    const size_t first = tokens.size() - right_.size() / model.vocabulary_size();
    return run_alone(model, {.prompt = tokens, .max_tokens = 0, .logits_from = first},
                     {.cache_type = "f32", .device = device})
        .logits;
  }

  /// A trained model's sensitivity to rounded inputs depends on its weights, so transformers has measured it.
  double most_divergence() const {
    if (!expected_.contains("rounding")) return 0.005;
    const auto draws = expected_["rounding"].get<std::vector<double>>();
    const auto count = static_cast<double>(draws.size());
    const double mean = std::accumulate(draws.begin(), draws.end(), 0.0) / count;
    double variance = 0;
    for (const double draw : draws) variance += (draw - mean) * (draw - mean) / (count - 1);
    return mean + 4 * std::sqrt(variance) + 1e-9;  // floats round too
  }

  const std::string folder_ = all_models() + "/" + GetParam();
  const Json expected_ = read_json(folder_ + "/expected.json");
  const MappedFile file_{folder_ + "/logits.bin"};
  const std::span<const float> right_{reinterpret_cast<const float*>(file_.bytes().data()), file_.bytes().size() / 4};
};

TEST_P(Packed, WeightsAreThoseOfTheFormatsOwnTool) {
  const std::optional<graphs::GraphFile> graph = graphs::find_graph(folder_);
  const Checkpoint checkpoint =
      graph ? graphs::read_decoder(*graph).weights : read_unpacked(folder_, Config(folder_ + "/config.json"));
  const size_t prefix = graph ? "model."sv.size() : 0;
  ASSERT_GE(expected_["sums"].size(), 7);
  const bool is_half = expected_["type"] == "float16";
  for (const auto& [name, sum] : expected_["sums"].items()) {
    std::vector<float> weights = tensor(checkpoint, name.substr(name.starts_with("model.") ? prefix : 0)).decode_all();
    for (float& weight : weights) weight = (is_half ? static_cast<float>(Half::from(weight)) : weight) + 0.0F;
    EXPECT_EQ(crc32_z(0, reinterpret_cast<const Bytef*>(weights.data()), 4 * weights.size()), sum.get<uint32_t>())
        << name;
  }
}

TEST_P(Packed, LogitsAreThoseOfTransformers) {
  const Model model(folder_);
  const float difference = largest_difference(logits_of(model, "reference"), right_);
  const std::vector<float> found = logits_of(model, "cpu");
  const size_t width = model.vocabulary_size();
  double divergence = 0;
  for (size_t first = 0; first < right_.size(); first += width) {
    const std::vector<double> right = log_probabilities(right_.subspan(first, width));
    const std::vector<double> ours = log_probabilities(std::span(found).subspan(first, width));
    for (size_t i = 0; i < width; ++i) divergence += std::exp(right[i]) * (right[i] - ours[i]) * width / right_.size();
  }
  EXPECT_LT(difference, 2e-3);
  EXPECT_LT(divergence, most_divergence());
  RecordProperty("figures", str("{:.2g} {:.2g}", difference, divergence));
}

TEST_P(Packed, WeightsStayPacked) {
  const Checkpoint checkpoint = open_checkpoint(folder_);
  uint64_t stored = 0;
  for (const std::string& file : checkpoint.files) stored += std::filesystem::file_size(file);
  // A palette of 6 or 8 bits outweighs a narrow row's codes, and each row has a copy.
  uint64_t large_tables = 0;
  for (const Tensor& each : checkpoint.tensors)
    large_tables += each.encoding > Encoding::p4 ? each.rows() * info(each.encoding).table_bytes : 0;
  EXPECT_LE(checkpoint.tensor_bytes() - large_tables, 1.25 * stored);
}

TEST_P(Packed, ConvertingKeepsTheCodesWhereATypeHasRoom) {
  const Scratch scratch;
  const Checkpoint source = open_checkpoint(folder_);
  write_gguf(converted(source, ""), scratch / "model.gguf");
  const Model model(scratch / "model.gguf");
  const std::set<std::string> exact = {
      "awq-4",         "ct-3-zeros",     "ct-4",         "genai-int4",   "genai-qwen2",     "genai-scaled",
      "optimum-qwen3", "optimum-scaled", "gptq-2",       "gptq-3",       "gptq-4",          "gptq-8",
      "mlx-4",         "mlx-mxfp4",      "round-4",      "torch-shards", "torch-whole",     "ct-mxfp4",
      "mlx-nvfp4",     "trtllm-llama",   "trtllm-qwen2", "trtllm-qwen3", "openvino-scaled", "openvino-gemma3",
      "coreml-gemma3"};
  if (GetParam().ends_with("nvfp4")) {  // a matrix's scale may now lie beside it
    EXPECT_EQ(tensor(internals(model)->checkpoint, "blk.0.ffn_up.weight").encoding, Encoding::nvfp4);
    EXPECT_LT(largest_difference(logits_of(model, "reference"), right_), 2e-3);
    if (!exact.contains(GetParam())) return;
  }
  double worst = 0;
  for (const Tensor& each : source.tensors)
    worst = std::max(worst, relative_error(each, tensor(internals(model)->checkpoint, each.name)));
  // Q8_0's steps are 1/127 of a block's peak, which is at most √32 times its root mean square.
  EXPECT_LE(worst, exact.contains(GetParam()) ? 0 : std::sqrt(32.0 / 12) / 127);
}

INSTANTIATE_TEST_SUITE_P(Formats, Packed, ::testing::ValuesIn(model_names()), [](const auto& tested) {
  std::string name = tested.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

TEST(PackedFixtures, AreAllThere) {
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(fixture("packed")), {}), 63);
}

}  // namespace
}  // namespace infer::test
