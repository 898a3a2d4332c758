#include <sys/stat.h>

#include <fstream>
#include <future>
#include <numeric>

#include "base/files.h"
#include "tests/cache/played_cache.h"

namespace infer::test {
namespace {

namespace fs = std::filesystem;

constexpr size_t kFileBytes = 64 + kPlayedBytes;
constexpr CacheShape kFull = {kPage};
constexpr CacheShape kHybrid = {kPage, 0, 1, true};

class OnDisk : public ::testing::Test {
 protected:
  /// In a process of its own. Gives how much of the prompt was cached.
  size_t run(const CacheShape& shape, const Tokens& prompt, const std::vector<size_t>& checkpoints = {}) const {
    return PlayedCache(shape, room_for(100), options_).run(prompt, checkpoints);
  }

  /// In the order of their prefix.
  std::vector<fs::path> files() const {
    std::vector<fs::path> paths;
    for (const PageFiles::File& file : PageFiles(options_.folder).list()) paths.insert(paths.begin(), file.path);
    return paths;
  }

  Scratch scratch_;
  DiskCache::Options options_ = {scratch_ / "prompts", 1'000'000, [] { return Digest{}; }, 1, 8};
  const Tokens prompt_ = Tokens(22, 1);
};

TEST_F(OnDisk, EveryShapeGoesOnFromItsLastWholePageOrACheckpoint) {
  for (const CacheShape& shape : {kFull, kHybrid, CacheShape{kPage, 3, 1}}) {
    fs::remove_all(options_.folder);
    Tokens prompt(62, 1);
    EXPECT_EQ(run(shape, prompt, {12}), 0);
    EXPECT_EQ(run(shape, prompt), 60);
    prompt[25] = 2;
    EXPECT_EQ(run(shape, prompt), shape.can_rewind() ? 24 : 12);
  }
}

TEST_F(OnDisk, ShortSequencesLeaveNothing) {
  run(kFull, Tokens(7));
  EXPECT_FALSE(fs::exists(options_.folder));
}

TEST_F(OnDisk, APageIsWrittenOnce) {
  const auto inodes = [&] {
    std::vector<ino_t> all;
    for (const fs::path& path : files()) {
      struct stat status {};
      stat(path.c_str(), &status);
      all.push_back(status.st_ino);
    }
    return all;
  };
  run(kFull, prompt_);
  const std::vector<ino_t> first = inodes();
  run(kFull, Tokens(30, 1));
  std::vector<ino_t> later = inodes();
  EXPECT_EQ(later.size(), 7);
  later.resize(5);
  EXPECT_EQ(later, first);
}

TEST_F(OnDisk, AnyFlippedBitOrCutIsAMissAndIsMended) {
  run(kFull, prompt_);
  const fs::path third = files().at(2);
  const std::string whole = read_file(third);
  ASSERT_EQ(whole.size(), kFileBytes);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
    for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
      std::ofstream(third) << damaged;
      ASSERT_EQ(run(kFull, prompt_), 8) << at;
      ASSERT_EQ(read_file(third), whole);
    }
  }
  fs::copy_file(files().at(0), third, fs::copy_options::overwrite_existing);
  EXPECT_EQ(run(kFull, prompt_), 8);
}

TEST_F(OnDisk, ADamagedPageLeavesTheCheckpointsBeforeIt) {
  run(kHybrid, prompt_, {8});
  std::vector<size_t> reused;
  for (const fs::path& path : files()) {
    fs::remove_all(options_.folder);
    run(kHybrid, prompt_, {8});
    std::ofstream(path) << std::string(kFileBytes, 'x');
    reused.push_back(run(kHybrid, prompt_, {8}));
  }
  std::ranges::sort(reused);  // the first two pages; three more and the last state; the state that is not needed
  EXPECT_EQ(reused, (std::vector<size_t>{0, 0, 8, 8, 8, 8, 20}));
}

TEST_F(OnDisk, AnotherIdentityOrSaltFindsNothing) {
  run(kFull, prompt_);
  EXPECT_EQ(PlayedCache(kFull, room_for(100), options_).run(prompt_, {}, "salt"), 0);
  options_.identity = [] { return Digest{1}; };
  EXPECT_EQ(run(kFull, prompt_), 0);
}

TEST_F(OnDisk, TheLeastRecentlyUsedLeaveFromTheirEnds) {
  options_.most_bytes = 12 * kFileBytes;
  const std::string foreign = scratch_.write("prompts/notes.txt", "not ours");
  for (const CacheToken token : {1, 2, 1, 3}) run(kFull, Tokens(22, token));
  EXPECT_EQ(files().size(), 12);
  EXPECT_EQ(run(kFull, Tokens(22, 1)), 20);
  EXPECT_EQ(run(kFull, Tokens(22, 2)), 8);
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(OnDisk, APromptBeyondTheLimitKeepsItsStart) {
  options_.most_bytes = 3 * kFileBytes;
  run(kFull, prompt_);
  EXPECT_EQ(run(kFull, prompt_), 12);
}

TEST_F(OnDisk, HalfOfTheFreeSpaceIsLeft) {
  const double free = fs::space(scratch_.path()).available;
  EXPECT_NEAR(PageFiles(scratch_.path()).room(UINT64_MAX, 0), free / 2, free / 10);
  EXPECT_EQ(PageFiles(scratch_.path()).room(1000, 0), 1000);
}

TEST_F(OnDisk, AWriterThatIsHeldUpHoldsUpNothingAndSavesNoEvictedPage) {
  std::promise<void> go_on;
  DiskCache::Options stalled = options_;
  stalled.identity = [&] {
    go_on.get_future().wait();
    return Digest{};
  };
  {
    PlayedCache played(kFull, room_for(6), stalled);
    for (CacheToken token = 0; token < 3; ++token) {  // answers that grow past the least length, and evict each other
      const auto sequence = *played.cache.open({}, 1);
      ASSERT_TRUE(played.cache.grow(sequence, 22));
      played.evaluate(sequence, Tokens(22, token));
      played.cache.close(sequence);
    }
    go_on.set_value();
  }
  EXPECT_EQ(run(kFull, Tokens(22, 2)), 20);
  EXPECT_EQ(run(kFull, Tokens(22, 1)), 0);
}

TEST_F(OnDisk, ADiskThatIsSlowerThanComputingIsLeftAlone) {
  DiskCache disk(options_);
  EXPECT_TRUE(disk.keeps_up(50, 100) && disk.open());
  EXPECT_FALSE(disk.keeps_up(200, 100) || disk.open());
}

}  // namespace
}  // namespace infer::test
