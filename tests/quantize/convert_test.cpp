#include "quantize/convert.h"

#include <cmath>

#include "formats/gguf.h"
#include "quantize/encode.h"
#include "tests/support/models.h"

namespace infer {
namespace {

TEST(Encoders, RoundAsTheGgufPackage) {
  const Checkpoint file = read_gguf(test::fixture("blocks.gguf"));
  for (const Encoding encoding : {Encoding::f16, Encoding::bf16, Encoding::q8_0}) {
    const std::string name(info(encoding).name);
    EXPECT_EQ(encoded(test::tensor(file, "floats"), encoding).decode_all(),
              test::tensor(file, "floats." + name).decode_all())
        << name;
  }
}

TEST(Encoders, RefuseWhatTheyCannotHold) {
  const auto encode = [](float weight, Encoding encoding) {
    encoded(Tensor::of_floats("w", {1, 32}, std::vector<float>(32, weight)), encoding).decode_all();
  };
  EXPECT_REFUSED(encode(70000, Encoding::f16), "too large for F16");
  EXPECT_REFUSED(encode(1e8, Encoding::q8_0), "too large for Q8_0");
  EXPECT_REFUSED(encode(NAN, Encoding::q8_0), "NaN");
  EXPECT_REFUSED(encode(NAN, Encoding::bf16), "NaN");
}

TEST(Convert, RefusesWholeNumbers) {
  Checkpoint checkpoint = read_gguf(test::fixture("models/gpt2.gguf"));
  checkpoint.tensors.push_back(Tensor::of_floats("v.positions", {2}, {0, 0}));
  checkpoint.tensors.back().encoding = static_cast<Encoding>(26);
  EXPECT_REFUSED(converted(checkpoint, "f16"), "is I32, which cannot be read");
}

TEST(Convert, KeepsVectorsAndPositionsInSinglePrecision) {
  const Checkpoint result = converted(read_gguf(test::fixture("models/gpt2.gguf")), "q8_0");
  EXPECT_EQ(test::tensor(result, "blk.0.ffn_up.weight").encoding, Encoding::q8_0);
  EXPECT_EQ(test::tensor(result, "blk.0.ffn_down.weight").encoding, Encoding::f16);  // 40 wide
  EXPECT_EQ(test::tensor(result, "blk.0.ffn_up.bias").encoding, Encoding::f32);
  EXPECT_EQ(test::tensor(result, "position_embd.weight").encoding, Encoding::f32);
  EXPECT_EQ(result.metadata.integer("general.file_type"), 7);
}

}  // namespace
}  // namespace infer
