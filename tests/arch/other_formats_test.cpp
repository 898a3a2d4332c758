// MLX's layouts, packed models that are damaged or of an unknown kind, and files that are no model.
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "arch/folder_import.h"
#include "base/files.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "formats/packed/small_floats.h"
#include "formats/transforms.h"
#include "formats/weight_files.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

using namespace std::string_literals;

Checkpoint with_config(const std::string& model, std::string_view changes) {
  const Scratch scratch;
  return import_folder(changed_model(scratch, "../packed/" + model, changes));
}

/// With the first bytes of a layer's tensor replaced.
Checkpoint with_bytes(const std::string& model, const std::string& name, const std::string& bytes) {
  const Scratch scratch;
  std::filesystem::copy(fixture("packed/" + model), scratch.path());
  const Checkpoint stored = read_weight_files(fixture("packed/" + model));
  const Tensor& old = tensor(stored, "model.layers.0." + name);
  std::string file = read_file(stored.files[0]);
  file.replace(file.find(std::string_view(reinterpret_cast<const char*>(old.view.get()), old.bytes())), bytes.size(),
               bytes);
  scratch.write(std::filesystem::path(stored.files[0]).filename().string(), file);
  return import_folder(scratch.path());
}

TEST(Mlx, ItsOwnLayoutsGiveTheOriginalTensors) {
  for (const char* family : {"deepseek3", "gemma4moe", "gpt_oss_mxfp4", "lfm2", "mixtral", "qwen35"}) {
    const Checkpoint found = import_folder(fixture(str("mlx/{}", family)));
    for (const Tensor& original : import_folder(fixture(str("models/{}", family))).tensors) {
      if (family == "qwen35"s && original.name.starts_with("blk.4.")) continue;  // MLX drops the MTP head
      const Tensor& same = tensor(found, original.name);
      EXPECT_EQ(same.shape, original.shape) << family << " " << original.name;
      // It adds one to Qwen3.5's gains in BF16.
      EXPECT_LE(largest_difference(same.decode_all(), original.decode_all()),
                family == "qwen35"s && original.name.ends_with("norm.weight") ? 0x1p-7F : 0)
          << family << " " << original.name;
    }
  }
}

TEST(Packings, OlderFoldersAreKnownByTheirContent) {
  EXPECT_EQ(with_config("exl2-mixed", R"({"quantization_config": null})").format, "exl2");
  EXPECT_EQ(with_config("gptq-ordered-v2", R"({"quantization_config": null})").format, "gptq");
  EXPECT_EQ(with_config("modelopt-nvfp4", R"({"quantization_config": null})").format, "modelopt");
  EXPECT_EQ(with_config("bnb-8", R"({"quantization_config": {"quant_method": null}})").format, "bitsandbytes");
  const Scratch scratch;
  std::filesystem::copy(fixture("packed/exl2-mixed"), scratch.path());
  std::filesystem::copy(fixture("models/llama/model.safetensors.index.json"), scratch.path());
  EXPECT_EQ(import_folder(scratch.path()).format, "exl2");
}

TEST(Packings, StayPackedWhenColumnsMove) {
  for (const char* model : {"packed/exl2-mixed", "packed/awq-4"}) {
    const Tensor matrix = tensor(import_folder(fixture(model)), "blk.0.ffn_down.weight");
    std::vector<size_t> order(matrix.columns());
    for (size_t i = 0; i < order.size(); ++i) order[i] = (i + 32) % order.size();
    const Tensor moved = picked_columns(matrix, order);
    EXPECT_EQ(moved.packed_bytes(), matrix.packed_bytes());
    std::vector<float> row = matrix.decode_rows(3, 1);
    std::rotate(row.begin(), row.begin() + 32, row.end());
    EXPECT_EQ(moved.decode_rows(3, 1), row);
  }
}

TEST(PackedRefusals, UnknownLayoutsAreNamed) {
  EXPECT_REFUSED(with_config("mlx-4", R"({"quantization": {"mode": "mxint8"}})"), "mxint8");
  EXPECT_REFUSED(with_config("mlx-4", R"({"quantization": {"mode": "nvfp4"}})"), "4 bits in groups of 16");
  EXPECT_REFUSED(with_config("gptq-4", R"({"quantization_config": {"checkpoint_format": "marlin"}})"), "marlin");
  EXPECT_REFUSED(with_config("awq-4", R"({"quantization_config": {"version": "gemv"}})"), "gemv");
  EXPECT_REFUSED(with_config("ct-4", R"({"quantization_config": {"transform_config": {"config_groups": {}}}})"),
                 "transform_config");
}

TEST(PackedRefusals, SettingsMustFitTheTensors) {
  EXPECT_REFUSED(with_config("mlx-4", R"({"quantization": {"group_size": 32}})"),
                 "model.safetensors is damaged: tensor");
  EXPECT_REFUSED(with_config("mlx-4", R"({"quantization": {"bits": 3}})"), "does not hold groups");
  EXPECT_REFUSED(with_config("ct-4", R"({"quantization_config": {"config_groups": null}})"), "no bitstream");
  EXPECT_REFUSED(with_config("gptq-4", R"({"quantization_config": {"quant_method": "awq"}})"), "its packing calls for");
  EXPECT_REFUSED(with_config("ct-fp8-tensor", R"({"quantization_config": null})"), "does not say how it is packed");
}

TEST(PackedRefusals, GroupsOfSettingsAreBounded) {
  std::string changes = R"({"quantization_config": {"config_groups": {"last": 0)";
  for (int i = 0; i < 4096; ++i) changes += str(R"(, "{}": 0)", i);
  changes += "}}}";
  EXPECT_REFUSED(with_config("ct-4", changes), "keys, and the limit is 4096");
}

TEST(PackedRefusals, IndicesMustBeInRange) {
  EXPECT_REFUSED(with_bytes("gptq-ordered-v2", "mlp.down_proj.g_idx", "\x04"), "names a group that has no scale");
  EXPECT_REFUSED(with_bytes("exl2-mixed", "mlp.down_proj.q_invperm", "\x80"), "is not a permutation");
  EXPECT_REFUSED(with_bytes("exl2-mixed", "mlp.down_proj.q_groups", "\x09"), "out of range");
  EXPECT_REFUSED(with_bytes("exl2-mixed", "mlp.down_proj.q_groups", "\x08\0\xff\xff"s), "out of range");
  EXPECT_REFUSED(with_bytes("ct-4", "mlp.down_proj.weight_shape", "\x41"), "no bitstream");
}

TEST(PackedRefusals, TermsMustBeThoseOfTheFormat) {
  EXPECT_REFUSED(with_bytes("bnb-nf4", "mlp.down_proj.weight.quant_map", "\0\0\0\0"s), "the levels of NF4");
  EXPECT_REFUSED(with_bytes("bnb-nf4", "mlp.down_proj.weight.quant_state.bitsandbytes__nf4", "["), "quant_state");
  EXPECT_REFUSED(with_bytes("modelopt-nvfp4", "mlp.down_proj.weight_scale_2", "\0\0\x80\xbf"s), "above zero");
}

TEST(TensorRtLlm, WhatWouldRunWronglyIsRefused) {
  EXPECT_REFUSED(with_config("trtllm-fp8", R"({"rotary_base": null})"), "lacks rotary_base");
  EXPECT_REFUSED(with_config("trtllm-fp8", R"({"architecture": "GemmaForCausalLM"})"), "GemmaForCausalLM");
  EXPECT_REFUSED(with_config("trtllm-fp8", R"({"position_embedding_type": "rope_gptj"})"), "rope_gptj");
  EXPECT_REFUSED(with_config("trtllm-fp8", R"({"residual_multiplier": 0.22})"), "residual_multiplier");
  EXPECT_REFUSED(with_config("trtllm-fp8", R"({"mapping": {"tp_size": 2}})"), "rank1.safetensors");
  EXPECT_REFUSED(with_config("trtllm-fp8", R"({"num_attention_heads": 3})"), "does not divide into the heads");
  EXPECT_REFUSED(with_config("trtllm-awq", R"({"producer": null})"), "W4A16_AWQ");
}

TEST(TensorRtLlm, EarlyExportsDeclareFp8AsIntegers) {
  const Scratch scratch;
  const std::string folder = fixture("packed/trtllm-fp8");
  std::filesystem::copy(folder, scratch.path());
  scratch.write("rank0.safetensors",
                replaced(read_file(folder + "/rank0.safetensors"), R"("F8_E4M3")", R"("I8"     )"));
  EXPECT_EQ(tensor(import_folder(scratch.path()), "blk.0.ffn_up.weight").decode_all(),
            tensor(import_folder(folder), "blk.0.ffn_up.weight").decode_all());
}

TEST(Packings, RowsThatAreNotWholeBlocksBecomeTheSameFloats) {
  const Checkpoint stored = read_weight_files(fixture("packed/modelopt-nvfp4"));
  const Tensor& codes = tensor(stored, "model.layers.0.mlp.up_proj.weight");
  Tensor scales = tensor(stored, "model.layers.0.mlp.up_proj.weight_scale");
  const Tensor whole = packed::nvfp4_matrix({128, 64}, codes, scales, 0.3F);
  scales.shape = {256, 2};
  const Tensor narrow = packed::nvfp4_matrix({256, 32}, codes, scales, 0.3F);
  EXPECT_EQ(narrow.encoding, Encoding::f32);
  EXPECT_EQ(narrow.decode_all(), whole.decode_all());
}

TEST(ForeignFiles, AreNamedWithWhatToDo) {
  const Scratch scratch;
  const std::vector<std::array<std::string, 3>> cases = {
      {"a", "ftrt\0\0\0\0"s, "TensorRT engine"},
      {"b.mlmodel", "\x08\x04", "Core ML"},
      {"c", "<?xml version=\"1.0\"?>\n<net name=\"m\">", "OpenVINO"},
      {"saved_model.pb", "\x08\x01", "SavedModel; get the same model as GGUF or safetensors"},
      {"d", "\x89HDF\r\n\x1a\n", "HDF5"},
      {"e", "lmgg", "obsolete GGML format; get a GGUF file"},
      {"f", "tjgg", "GGJT"},
      {"g.onnx", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"h", "\xef\xbb\xbf\n<html>", "web page"},
      {"i", "<\0\0\0\0\0\0\0{"s, "safetensors weights; give the folder"}};
  for (const auto& each : cases) EXPECT_REFUSED(read_gguf(scratch.write(each[0], each[1])), each[2]);
}

TEST(ForeignFiles, APipeInAFolderIsNotWaitedFor) {
  const Scratch scratch;
  for (const char* name : {"config.json", "model.safetensors.index.json"})
    ASSERT_EQ(mkfifo((scratch / name).c_str(), 0600), 0);
  EXPECT_REFUSED(import_folder(scratch.path()), "config.json is not a regular file");
  EXPECT_REFUSED(read_weight_files(scratch.path()), "has no model.safetensors");
}

TEST(ForeignFiles, FoldersAreNamedToo) {
  const std::vector<std::array<std::string, 2>> cases = {
      {"adapter_config.json", "LoRA adapter"},
      {"openvino_language_model.xml", "a part of an OpenVINO model"},
      {"model.mlmodelc", "get the .mlpackage that it was compiled from"},
      {"saved_model.pb", "SavedModel"},
      {"tf_model.h5", "HDF5"},
      {"rank0.engine", "get the checkpoint that it was built from"}};
  for (const auto& each : cases) {
    const Scratch scratch;
    scratch.write(each[0], "{}");
    EXPECT_REFUSED(import_folder(scratch.path()), each[1]);
    scratch.write("config.json", "{}");
    EXPECT_REFUSED(import_folder(scratch.path()), each[1]);
    scratch.write("config.json", read_file(fixture("models/llama/config.json")));
    EXPECT_REFUSED(import_folder(scratch.path()), each[1]);
  }
}

}  // namespace
}  // namespace infer::test
