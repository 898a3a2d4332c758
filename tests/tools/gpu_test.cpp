// The commands and flags for GPUs, on a machine with one and on a machine with none.
#include <gmock/gmock.h>

#include "tests/tools/program.h"

namespace infer::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

using WithoutGpu = Program;

TEST_F(WithoutGpu, DevicesSaysWhyAndANamedOneIsRefused) {
  EXPECT_THAT(shell("infer devices").out, ContainsRegex("vulkan +none: "));
  expect_error("infer -m $M/qwen2 -p hi --device vulkan", 1, "the device vulkan cannot be used");
  expect_error("infer selftest --device cuda:0", 1, "the device cuda:0 cannot be used");
  expect_error("infer selftest --device tpu", 2, "there is no device 'tpu'");
}

TEST_F(WithoutGpu, LayersRunOnTheCpuWithAWarning) {
  const Result result = shell("infer -m $M/qwen2 -p hi -n 1 -ngl 99");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, HasSubstr("there is no GPU"));
}

TEST_F(WithoutGpu, TheSelfTestChecksTheCpu) {
  const Result result = shell("infer selftest");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.out, ContainsRegex("product IQ2_S [^\n]* ok\n"));
  EXPECT_THAT(result.out, Not(HasSubstr("WRONG")));
}

class WithDevice : public Program, public ::testing::WithParamInterface<std::string> {};

TEST_P(WithDevice, ItIsListedAndTakesTheLayersThatAreAskedFor) {
  EXPECT_THAT(shell("infer devices").out, HasSubstr("\n" + GetParam() + ":0 "));
  const std::string run = "infer -m $M/gpt2 -p hello -n 8 --temp 0 --device ";
  EXPECT_EQ(json(run + GetParam() + " -ngl 1")["tokens"], json(run + "reference")["tokens"]);
  const std::string bench = "infer bench -m $M/gpt2 -p 1 -n 0 -r 1 --device " + GetParam();
  EXPECT_EQ(json(bench)[0]["backend"], GetParam() + ":0");
  EXPECT_EQ(json(bench + " -ngl 0")[0]["backend"], "cpu");
  expect_error(run + GetParam() + ":99", 1, "there is no device");
}

INSTANTIATE_TEST_SUITE_P(Gpu, WithDevice, ::testing::Values("vulkan"));

}  // namespace
}  // namespace infer::test
