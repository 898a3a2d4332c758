// The disk cache as users meet it. Whatever happens to it, the answer is the one that computing gives.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "tests/support/models.h"
#include "tests/tools/program.h"

namespace infer::test {
namespace {

using ::testing::HasSubstr;

class DiskCacheInUse : public Program {
 protected:
  DiskCacheInUse() {
    changed_model(scratch_, "qwen35", R"({"text_config": {"max_position_embeddings": 65536}})");
    scratch_.write("prompt.txt", join(std::vector<std::string>(100, "secret words"), " "));
    computed_ = answer_of(shell(kRun + " --disk-cache off"));
    EXPECT_FALSE(std::filesystem::exists(folder_));
  }

  /// With the log-probabilities, which show any other bit in the logits.
  static std::string answer_of(const Result& result) {
    EXPECT_EQ(result.status, 0) << result.err;
    return dump_json(parse_json(result.out, "stdout")["logprobs"]);
  }

  /// Checks the answer, and gives how many tokens were cached.
  size_t cached(const std::string& command = kRun) const {
    const Result result = shell(command);
    EXPECT_EQ(answer_of(result), computed_);
    return parse_json(result.out, "stdout")["cached_tokens"];
  }

  inline static const std::string kRun = "infer run qwen35 -f prompt.txt -n 3 -s 1 -t 1 --json --logprobs 5";
  const std::string folder_ = hub_.home / "prompts";
  std::string computed_;
};

TEST_F(DiskCacheInUse, IsOnByDefaultAndPrivate) {
  EXPECT_EQ(cached("umask 0; " + kRun), 0);
  EXPECT_GT(cached(), 1200);
  EXPECT_EQ(shell("find $INFER_DISK_CACHE -perm /077; grep -rl secret $INFER_DISK_CACHE").out, "");
  EXPECT_EQ(cached(kRun + " --disk-cache off"), 0);
  EXPECT_EQ(cached("INFER_DISK_CACHE= XDG_CACHE_HOME=$PWD " + kRun), 0);
  EXPECT_FALSE(std::filesystem::is_empty(scratch_ / "infer/prompts"));
}

TEST_F(DiskCacheInUse, IsShownAndCleared) {
  EXPECT_EQ(json("infer cache"),
            (Json{{"folder", folder_},
                  {"pages", 0},
                  {"bytes", 0},
                  {"repacked", {{"folder", hub_.home / "repacked"}, {"models", 0}, {"bytes", 0}}}}));
  cached();
  EXPECT_EQ(str("{}\n", json("infer cache")["bytes"].get<size_t>()), shell("cat $INFER_DISK_CACHE/* | wc -c").out);
  hub_.home.write("prompts/notes.txt", "mine");
  EXPECT_THAT(shell("infer cache clear").out, HasSubstr("Removed "));
  EXPECT_EQ(shell("ls $INFER_DISK_CACHE").out, "notes.txt\n");
  expect_error("INFER_DISK_CACHE=prompt.txt infer cache", 1, "prompt.txt is not a folder");
  expect_error("infer cache claer", 2, "`infer cache clear`");
  expect_error(kRun + " --disk-cache lots", 2, "--disk-cache takes a size");
}

TEST_F(DiskCacheInUse, KeepsToItsSize) {
  for (int run = 0; run < 2; ++run) {  // in an empty folder, and in one that has all the pages
    cached(kRun + " --disk-cache 50kB");
    EXPECT_THAT(json("infer cache")["bytes"].get<size_t>(), ::testing::AllOf(::testing::Gt(0), ::testing::Le(50'000)));
    cached();
  }
  EXPECT_THAT(shell(kRun + " --disk-cache 100").err, HasSubstr("there is room for 100 B"));
}

TEST_F(DiskCacheInUse, LeavesTheModeOfAFolderThatHoldsOtherFiles) {
  shell("mkdir -m 755 empty mixed; touch mixed/notes.txt");
  for (const char* folder : {"empty", "mixed"}) {
    cached(str("INFER_DISK_CACHE={} {}", folder, kRun));
    EXPECT_GT(cached(str("INFER_DISK_CACHE={} {}", folder, kRun)), 1200);
  }
  EXPECT_EQ(shell("find empty mixed -perm -004 ! -name notes.txt").out, "mixed\n");
}

TEST_F(DiskCacheInUse, AFlippedBitIsAMiss) {
  cached();
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    std::string bytes = read_file(entry.path());
    bytes[bytes.size() / 2] ^= 1;
    std::ofstream(entry.path()) << bytes;
  }
  EXPECT_EQ(cached(), 0);
  EXPECT_GT(cached(), 1200);
}

TEST_F(DiskCacheInUse, ADiskThatTakesNoMoreCostsOneWarning) {
  const Result full = shell(str("(ulimit -f 1; {}) | cat", kRun));
  EXPECT_EQ(answer_of(full), computed_);
  EXPECT_THAT(full.err, HasSubstr("warning: a prompt was not saved in the disk cache"));
  EXPECT_EQ(full.err.find("not saved"), full.err.rfind("not saved"));
  EXPECT_EQ(cached(), 0);
  EXPECT_EQ(cached("INFER_DISK_CACHE=prompt.txt/below " + kRun), 0);
}

TEST_F(DiskCacheInUse, KilledAndRivalWritersLeaveItSound) {
  scratch_.write("long.txt", join(std::vector<std::string>(4000, "secret words"), " "));
  const Result killed = shell(R"(
    for count in 1 9 17 25; do
      infer run qwen35 -f long.txt -t 1 & first=$!
      infer run qwen35 -f long.txt -t 1 & second=$!
      until (($(ls $INFER_DISK_CACHE 2>/dev/null | wc -l) >= count)); do :; done
      kill -9 $first $second; wait
    done)");
  EXPECT_EQ(killed.status, 0);
  shell(str("for i in 1 2 3; do {} >$i.json & done; infer cache clear; wait", kRun));
  for (const char* name : {"1.json", "2.json", "3.json"})
    EXPECT_EQ(answer_of({0, read_file(scratch_ / name)}), computed_);
  cached();
  EXPECT_GT(cached(), 1200);
}

#ifdef __linux__  // elsewhere, a changed program would have to be signed again
TEST_F(DiskCacheInUse, AnotherBuildFindsNothing) {
  cached();
  std::string program = read_file(PROGRAM_FOLDER "/infer");
  const auto cached_by_copy = [&] {
    std::filesystem::permissions(scratch_.write("infer", program), std::filesystem::perms::owner_all);
    return cached("./" + kRun);
  };
  EXPECT_GT(cached_by_copy(), 1200);
  program.at(program.find("Runs language models")) = 'r';
  EXPECT_EQ(cached_by_copy(), 0);
}
#endif

}  // namespace
}  // namespace infer::test
