// Which commands keep repacked weights, and how users see and remove them.
#include "tests/tools/program.h"

namespace infer::test {
namespace {

using RepackCommands = Program;

TEST_F(RepackCommands, KeepWeightsOnlyForAModelThatRuns) {
  const std::string run = "infer -m $M/../packed/modelopt-awq --raw -p 'The keeper' -n 8 --temp 0";
  const auto models = [&] { return json("infer cache")["repacked"]["models"].get<size_t>(); };
  const Result plain = shell("INFER_REPACK_CACHE=off " + run);
  ASSERT_EQ(plain.status, 0) << plain.err;
  ASSERT_EQ(shell("infer convert $M/../packed/modelopt-awq out.gguf").status, 0);
  EXPECT_EQ(models(), 0);
  EXPECT_EQ(shell(run).out, plain.out);
  EXPECT_EQ(shell(run).out, plain.out);
  EXPECT_EQ(models(), 1);
  EXPECT_EQ(shell("find $INFER_REPACK_CACHE -perm /077").out, "");
  EXPECT_NE(shell("infer cache clear").out.find("in 1 model from"), std::string::npos);
  EXPECT_EQ(models(), 0);
}

}  // namespace
}  // namespace infer::test
