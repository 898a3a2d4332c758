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

TEST_F(WithoutGpu, TheReportIsOfTheCpu) {
  const Result result = shell("infer bench --report -m $M/qwen2 -p 4 -n 2 -d 0 -r 1");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(result.out, ContainsRegex("Self-test: [0-9]+ of [0-9]+ checks pass.*\nqwen2:\n.*tokens/s"));
  expect_error("infer bench --report --json", 2, "takes no --json");
  expect_error("infer -m $M/qwen2 -p hi -ts 1,x", 2, "--tensor-split takes a number");
}

/// The driver is the CUDA stand-in.
class FaultyDriver : public Program {
 protected:
  /// With -ngl, a device is used however slow it is.
  Result answer(const std::string& variables, const std::string& flags = "-ngl all") const {
    return shell(
        str("XDG_CACHE_HOME=$PWD {} infer -m $M/qwen2 -p hello -n 12 --temp 0 "
            "--ignore-eos --cache-type f32 -v {}",
            variables, flags));
  }

  const std::string right_ = answer("", "--device reference").out;
};

TEST_F(FaultyDriver, ACrashAHangOrAWrongResultLeavesTheCpuAndIsRemembered) {
  for (const auto& [fault, cause] : {std::pair{"crash-starting", "the cuda driver crashed"},
                                     {"hang-starting", "the cuda driver did not answer"},
                                     {"crash-loading", "Stand-in crashed"},
                                     {"hang-loading", "Stand-in did not answer"},
                                     {"crash", "Stand-in crashed"},
                                     {"hang", "Stand-in (did not answer|has stopped working)"},
                                     {"lost", "Stand-in has stopped working .CUDA_ERROR_LAUNCH_FAILED"},
                                     {"wrong", "Stand-in gives wrong results"}}) {
    SCOPED_TRACE(fault);
    shell("rm -rf infer");
    // The second time the driver is sound, but it is not asked.
    for (const std::string& variables :
         {str("STAND_IN_FAULT={} {}", fault, contains(fault, "hang") ? "INFER_GPU_TIMEOUT=1" : ""), std::string()}) {
      const Result result = answer(variables);
      EXPECT_EQ(result.status, 0);
      EXPECT_EQ(result.out, right_);
      EXPECT_THAT(result.err, ContainsRegex(str("warning: the CPU is used, because {}", cause)));
    }
  }
  EXPECT_THAT(answer("", "--device cuda").err, HasSubstr("error: Stand-in gives wrong results; `infer selftest"));
  shell("touch -d '8 days ago' infer/devices/*");
  EXPECT_THAT(answer("").err, HasSubstr("on cuda:0"));
}

TEST_F(FaultyDriver, ADeviceIsTestedOnceAndASlowOneIsPassedOver) {
  const Result first = answer("", "");
  EXPECT_THAT(first.err, ContainsRegex("testing Stand-in.*timing Stand-in.*stays on the CPU.*on cpu"));
  const Result second = answer("", "");
  EXPECT_THAT(second.err, Not(ContainsRegex("testing|timing")));
  EXPECT_THAT(second.err, HasSubstr("on cpu"));
  EXPECT_EQ(second.out, right_);
}

TEST_F(FaultyDriver, ADriverThatBeginsToCrashDoesSoOnce) {
  EXPECT_EQ(answer("").status, 0);
  EXPECT_NE(answer("STAND_IN_FAULT=crash-starting").status, 0);
  EXPECT_EQ(answer("STAND_IN_FAULT=crash-starting").out, right_);
}

TEST_F(FaultyDriver, AFaultWhileItIsTimedIsRemembered) {
  for (const auto& [fault, cause] :
       {std::pair{"crash", "crashed on this model's first layers"}, {"lost", "has stopped working"}}) {
    shell("rm -rf infer");
    EXPECT_EQ(answer("").status, 0);
    answer(str("STAND_IN_FAULT={}", fault), "");
    const Result result = answer("");
    EXPECT_THAT(result.err, ContainsRegex(str("Stand-in {}.*so slower ones are used", cause)));
    EXPECT_EQ(result.out, right_);
  }
}

TEST_F(FaultyDriver, AReportOutlivesACrashAndNeverTimesTheCpuInstead) {
  const std::string bench = "XDG_CACHE_HOME=$PWD infer bench -m $M/qwen2 -p 4 -n 9 -d 0 -r 1 --device cuda";
  const Result crashed = shell("STAND_IN_FAULT=crash " + bench + " --report");
  EXPECT_EQ(crashed.status, 1);
  EXPECT_THAT(crashed.out, HasSubstr("It failed: Stand-in crashed"));
  EXPECT_EQ(shell(bench).status, 0);
  const Result lost = shell("STAND_IN_FAULT=lost STAND_IN_AFTER=6 " + bench);
  EXPECT_EQ(lost.status, 1);
  EXPECT_THAT(lost.err, HasSubstr("error: cuda:0 was lost"));
}

TEST_F(FaultyDriver, TheNextCardIsTried) {
  EXPECT_THAT(answer("STAND_IN_DEVICES=2 STAND_IN_FAULT=crash").err,
              HasSubstr("cuda:1 is used, because Stand-in crashed"));
  EXPECT_THAT(answer("STAND_IN_DEVICES=3", "-dev CUDA1,CUDA2 -ts 1/1").err, HasSubstr("on cuda:1,cuda:2"));
}

TEST_F(FaultyDriver, AnAnswerAndABatchOutliveTheDevice) {
  EXPECT_EQ(answer("").out, right_);
  for (const char* fault : {"lost", "hang"}) {
    const Result result = answer(str("STAND_IN_FAULT={} STAND_IN_AFTER=6 INFER_GPU_TIMEOUT=1", fault));
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.out, right_);
    EXPECT_THAT(result.err, HasSubstr("so the CPU goes on"));
  }
  const std::string batch = "infer batch -m $M/qwen2 -i prompts.txt -n 6 --temp 0 -s 1 --cache-type f32 -np 2 ";
  const Result result =
      shell("export XDG_CACHE_HOME=$PWD; seq 5 > prompts.txt; STAND_IN_FAULT=lost STAND_IN_AFTER=12 " + batch +
            "-ngl all -o lost.jsonl && " + batch + "--device reference -o right.jsonl");
  EXPECT_THAT(result.err, HasSubstr("so the CPU goes on"));
  EXPECT_EQ(lines_of("lost.jsonl"), lines_of("right.jsonl"));
  EXPECT_EQ(lines_of("lost.jsonl").size(), 5);
}

/// Metal's stand-in is there too.
using TwoApis = FaultyDriver;

TEST_F(TwoApis, AutoGoesOnToTheNextApi) {
  const Result result = answer("STAND_IN_FAULT=crash");
  EXPECT_THAT(result.err, HasSubstr("metal:0 is used, because Stand-in crashed"));
  EXPECT_EQ(result.out, right_);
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

TEST_P(WithDevice, CompiledKernelsAreKept) {
  const Result result = shell(
      "XDG_CACHE_HOME=$PWD infer -m $M/gpt2 -p hi -n 1 --device vulkan && grep -al '^pipelines of vulkan' "
      "infer/devices/*");
  EXPECT_EQ(result.status, 0) << result.err;
}

INSTANTIATE_TEST_SUITE_P(Gpu, WithDevice, ::testing::Values("vulkan"));

}  // namespace
}  // namespace infer::test
