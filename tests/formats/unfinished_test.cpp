// Files of full size with zeros where a download has not arrived, and files with zeros of their own.
#include <filesystem>
#include <random>

#include "base/files.h"
#include "formats/adapter.h"
#include "formats/gguf.h"
#include "formats/graphs/decoder.h"
#include "formats/weight_files.h"
#include "tests/support/models.h"

namespace infer {
namespace {

class Unfinished : public ::testing::Test {
 protected:
  static constexpr size_t kWidth = 160;

  /// Copies a fixture's file, with zeros from byte `first` up to `end`. Negative places count from its end.
  std::string zeroed(const std::string& from, const std::string& name, ptrdiff_t first, ptrdiff_t end = 0) const {
    std::string bytes = read_file(from);
    std::fill((first < 0 ? bytes.end() : bytes.begin()) + first, (end <= 0 ? bytes.end() : bytes.begin()) + end, '\0');
    return scratch_.write(name, bytes);
  }

  std::string copied(const std::string& folder) const {
    std::filesystem::remove_all(scratch_ / "copy");
    std::filesystem::copy(test::fixture(folder), scratch_ / "copy");
    return scratch_ / "copy";
  }

  /// Noise, but for its last rows.
  static Tensor noise(const std::string& name, size_t rows, size_t zero_rows = 0) {
    std::mt19937 random(rows);
    std::vector<float> weights((rows - zero_rows) * kWidth);
    for (float& weight : weights) weight = std::uniform_real_distribution<float>(0.1F, 1)(random);
    weights.resize(rows * kWidth);
    return Tensor::of_floats(name, rows == 1 ? Shape{kWidth} : Shape{rows, kWidth}, weights);
  }

  /// A model of 200 text tokens and 56 of padding, with these tensors last.
  std::string ending_in(const std::vector<Tensor>& last) const {
    Checkpoint model = {.tensors = {noise("token_embd.weight", 256, 56), noise("blk.0.attn_norm.weight", 1),
                                    noise("blk.0.attn_q.weight", 160)}};
    std::vector<int32_t> types(200, 1);
    types.resize(256, 5);
    model.metadata.set("tokenizer.ggml.token_type", types);
    model.tensors.insert(model.tensors.end(), last.begin(), last.end());
    write_gguf(model, scratch_ / "model.gguf");
    return scratch_ / "model.gguf";
  }

  test::Scratch scratch_;
};

TEST_F(Unfinished, AGgufFileIsRefusedWhereverItsZerosBegin) {
  for (const char* name : {"qwen2", "qwen3", "gpt2"}) {
    const std::string path = test::fixture(str("models/{}.gguf", name));
    const auto weights = static_cast<ptrdiff_t>(read_gguf(path).tensor_bytes());
    for (ptrdiff_t missing = 2048; missing < weights - 1024; missing += missing < 16384 ? 2048 : 4999)
      EXPECT_REFUSED(read_finished_gguf(zeroed(path, "cut.gguf", -missing)), "cut.gguf is unfinished")
          << name << " " << missing;
  }
}

TEST_F(Unfinished, AHoleInsideOneMatrixIsFound) {
  const std::string path = ending_in({noise("output.weight", 256, 56)});
  for (const ptrdiff_t first : {4096, 65536, 200704, 303104})
    EXPECT_REFUSED(read_finished_gguf(zeroed(path, "holed.gguf", first, first + 4096)), "is unfinished") << first;
}

TEST_F(Unfinished, ThePartOfASplitFileIsNamed) {
  for (const char* part : {"1", "3"}) {
    const std::string name = str("llama-0000{}-of-00003.gguf", part);
    scratch_.write(name, read_file(test::fixture("models/" + name)));
  }
  zeroed(test::fixture("models/llama-00002-of-00003.gguf"), "llama-00002-of-00003.gguf", -20000);
  EXPECT_REFUSED(read_finished_gguf(scratch_ / "llama-00001-of-00003.gguf"), "00002-of-00003.gguf is unfinished");
}

TEST_F(Unfinished, SoIsAShardOfSafetensors) {
  for (const char* name : {"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"}) {
    for (const auto& [first, end] : {std::pair{-20000, 0}, {-32768, 0}, {20000, 40000}}) {
      const std::string folder = copied("models/llama");
      zeroed(str("{}/{}", folder, name), str("copy/{}", name), first, end);
      EXPECT_REFUSED(read_weight_files(folder), str("{} is unfinished", name)) << first;
    }
  }
}

TEST_F(Unfinished, SoAreTheFlatMatricesOfBitsandbytes) {
  const std::string folder = copied("packed/bnb-nf4");
  const Tensor matrix = test::tensor(read_weight_files(folder), "model.layers.0.mlp.up_proj.weight");
  const ptrdiff_t start = matrix.view.get() - file_of(matrix.view)->bytes().data();
  zeroed(folder + "/model.safetensors", "copy/model.safetensors", start + 1000, start + 3000);
  EXPECT_REFUSED(read_weight_files(folder), "up_proj.weight' has zeros");
}

TEST_F(Unfinished, SoIsAnAdapter) {
  const std::string path = zeroed(test::fixture("adapters/qwen3.gguf"), "adapter.gguf", -3000);
  EXPECT_REFUSED(read_adapter(path), "adapter.gguf is unfinished");
  const Tensor a = noise("blk.0.attn_k.weight.lora_a", 8, 8);
  const Tensor b = noise("blk.0.attn_k.weight.lora_b", 8, 8);
  EXPECT_REFUSED(read_finished_gguf(ending_in({noise("blk.0.attn_q.weight.lora_b", 8, 4), a, b})), "lora_b' has zeros");
  EXPECT_NO_THROW(read_finished_gguf(ending_in({noise("blk.0.attn_q.weight.lora_b", 8), a, b})));
}

TEST_F(Unfinished, SoIsTheExternalDataOfOnnx) {
  const std::string folder = copied("packed/genai-int4");
  zeroed(folder + "/model.onnx.data", "copy/model.onnx.data", -50000);
  EXPECT_REFUSED(graphs::read_decoder(*graphs::find_graph(folder)), "model.onnx.data is unfinished");
}

TEST_F(Unfinished, ZerosThatEndOnARowAreJudgedByTheirTensor) {
  EXPECT_REFUSED(read_finished_gguf(ending_in({noise("output.weight", 256, 100)})), "'output.weight' has zeros");
  EXPECT_REFUSED(read_finished_gguf(ending_in({noise("blk.0.ffn_up.weight", 64, 64)})), "ffn_up.weight' has zeros");
  write_gguf({.tensors = {noise("blk.0.ffn_up.weight", 64), noise("token_embd.weight", 256, 256)}},
             scratch_ / "tied.gguf");
  EXPECT_REFUSED(read_finished_gguf(scratch_ / "tied.gguf"), "'token_embd.weight' has zeros");
  EXPECT_REFUSED(read_finished_gguf(ending_in({noise("blk.0.ffn_norm.weight", 1, 1), noise("output.weight", 256)})),
                 "ffn_norm.weight' has zeros");
}

TEST_F(Unfinished, AModelsOwnZerosAreSpared) {
  for (const Tensor& last : {
           noise("output.weight", 256, 56),
           noise("output.bias", 1, 1),
           noise("blk.0.ffn_down_exps.bias", 8, 8),
           noise("blk.0.ffn_up.weight", 64, 4),
           noise("blk.0.ffn_down.weight", 64, 64),
           noise("blk.0.attn_output.weight", 64, 64),
           noise("blk.0.attn_q.weight.lora_b", 64, 64),
           noise("mm.mm_soft_emb_norm.weight", 1, 1),
       })
    EXPECT_NO_THROW(read_finished_gguf(ending_in({last}))) << last.name;
}

TEST_F(Unfinished, PrunedRowsAndColumnsAreSpared) {
  std::vector<float> weights = noise("", 64, 32).decode_all();
  for (size_t row = 0; row < 64; ++row) std::fill_n(&weights[row * kWidth + 100], 60, 0);
  const Tensor pruned = Tensor::of_floats("blk.0.ffn_up.weight", {64, kWidth}, weights);
  EXPECT_NO_THROW(read_finished_gguf(ending_in({pruned, noise("output_norm.weight", 1)})));
}

}  // namespace
}  // namespace infer
