#include "formats/weight_files.h"

#include <filesystem>

#include "formats/transforms.h"
#include "tests/support/models.h"

namespace infer {
namespace {

using namespace std::string_literals;

Checkpoint read(const std::string& header, const std::string& data = std::string(64, '\0')) {
  const test::Scratch scratch;
  const uint64_t size = header.size();
  scratch.write("model.safetensors", std::string(reinterpret_cast<const char*>(&size), 8) + header + data);
  return read_weight_files(scratch.path());
}

TEST(Safetensors, ReadsUnalignedData) {
  const Checkpoint file =
      read(R"({"__metadata__":{},"t":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}})", "\x80\x3f\x00\xc0"s);
  EXPECT_EQ(file.tensors.at(0).decode_all(), (std::vector<float>{1, -2}));
}

TEST(Safetensors, RefusesDamage) {
  EXPECT_REFUSED(read(R"({"t":{"dtype":"F32","shape":[32],"data_offsets":[0,128]}})"),
                 "should have 193 bytes and has 129");
  EXPECT_REFUSED(read(R"({"t":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})"), "disagree");
  EXPECT_REFUSED(read(R"({"t":{"dtype":"F32","shape":[4611686018427387904],"data_offsets":[0,0]}})"), "disagree");
  EXPECT_REFUSED(read(R"({"t":{"dtype":"F32","shape":[-1],"data_offsets":[0,4]}})"), "no valid shape");
  EXPECT_REFUSED(read(R"({"t":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}})"), "gap or overlap");
  EXPECT_REFUSED(read(R"({"t":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[0,1]}})"), "'F8_E5M2'");
  EXPECT_REFUSED(read(R"({"t":{"dtype":"F32","shape":[1,1,1,1,1,1,1,1,1],"data_offsets":[0,4]}})"), "has 9 axes");
  EXPECT_REFUSED(read(R"({"t":3})"), "damaged");
  EXPECT_REFUSED(read(R"({"t":)"), "not valid JSON");
  EXPECT_REFUSED(read("[]"), "not a safetensors file");
}

TEST(Safetensors, ShardsComeFromTheFolderAlone) {
  const test::Scratch scratch;
  const std::string index = "model.safetensors.index.json";
  const std::string folder = test::changed_model(scratch, "llama", R"({"weight_map": {"x": "../y"}})", index);
  EXPECT_REFUSED(read_weight_files(folder), "not the name of a file in its folder");
  test::changed_model(scratch, "llama", "{}", index);
  EXPECT_EQ(read_weight_files(folder).files.size(), 2);
  std::filesystem::remove(folder + "/model-00002-of-00002.safetensors");
  EXPECT_REFUSED(read_weight_files(folder), "model-00002-of-00002.safetensors: No such file");
  std::filesystem::create_symlink(test::fixture("models/llama/model-00002-of-00002.safetensors"),
                                  folder + "/model-00002-of-00002.safetensors");
  EXPECT_REFUSED(read_weight_files(folder), "lies outside its folder");
  std::filesystem::remove(folder + "/" + index);
  EXPECT_REFUSED(read_weight_files(folder), "has no model.safetensors");
}

TEST(Transforms, MoveTheRightElements) {
  using Floats = std::vector<float>;
  const Tensor wide = Tensor::of_floats("t", {2, 3}, {0, 1, 2, 3, 4, 5});
  EXPECT_EQ(transposed(wide).decode_all(), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(slice_rows(transposed(wide), 1, 2).decode_rows(1, 1), (Floats{2, 5}));
  const Floats eight = {0, 1, 2, 3, 4, 5, 6, 7};
  EXPECT_EQ(interleave_halves(Tensor::of_floats("t", {8}, eight), 2).decode_all(), (Floats{0, 2, 1, 3, 4, 6, 5, 7}));
  EXPECT_EQ(interleave_halves(Tensor::of_floats("t", {4, 2}, eight), 1).decode_rows(1, 2), (Floats{4, 5, 2, 3}));
  EXPECT_REFUSED(interleave_halves(wide, 2), "2 heads");
}

}  // namespace
}  // namespace infer
