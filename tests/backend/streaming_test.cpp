// Experts that are read from their file as they are chosen.
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "backend/cpu.h"
#include "backend/cpu/weight_cache.h"
#include "backend/random_weights.h"
#include "tests/support/testing.h"

namespace infer::test {
namespace {

/// Random matrices one after the other in a file, from an offset that is no multiple of a sector.
class MatrixFile : public ::testing::Test {
 protected:
  static constexpr size_t kSide = 64;
  static constexpr size_t kCount = 48;
  static constexpr size_t kBytes = kSide * kSide * sizeof(float);
  static constexpr size_t kSlotBytes = kBytes + UncachedFile::kAlignment;

  MatrixFile() {
    constexpr size_t kStart = 96;
    const Tensor all = random_tensor("all", {kCount * kSide, kSide}, Encoding::f32, 0.1F, 1).in_memory();
    path_ = scratch_.write("weights",
                           std::string(kStart, 'x').append(reinterpret_cast<const char*>(all.view.get()), all.bytes()));
    const auto file = shared_map(path_);
    matrices_.reserve(kCount);
    for (size_t i = 0; i < kCount; ++i) {
      matrices_.push_back({"matrix", {kSide, kSide}, Encoding::f32, {file, &file->bytes()[kStart + i * kBytes]}});
      pointers_.push_back(&matrices_.back());
    }
  }

  /// A round that needs these matrices. Gives how many of them had to be read, or were left to the map.
  size_t misses(cpu::WeightCache& cache, std::initializer_list<size_t> numbers, double half_lives = 0) {
    cache.begin_round(half_lives);
    size_t count = 0;
    for (const size_t i : numbers) cache.use(matrices_[i], 1);
    for (const size_t i : numbers) {
      count += cache.is_missing(matrices_[i]) ? 1 : 0;
      cache.request(matrices_[i]);
    }
    for (const size_t i : numbers)
      EXPECT_EQ(std::memcmp(cache.wait_for(matrices_[i]), matrices_[i].view.get(), kBytes), 0) << i;
    return count;
  }

  bool is_mapped(cpu::WeightCache& cache, size_t i) { return cache.wait_for(matrices_[i]) == matrices_[i].view.get(); }

  Scratch scratch_;
  std::string path_;
  std::vector<Tensor> matrices_;
  std::vector<const Tensor*> pointers_;
};

using WeightCache = MatrixFile;

TEST_F(WeightCache, KeepsTheMostUsedThroughARunOfOthers) {
  cpu::WeightCache cache(pointers_, 3 * kSlotBytes);
  EXPECT_EQ(misses(cache, {0, kCount - 1}), 2);
  EXPECT_FALSE(is_mapped(cache, 0) || is_mapped(cache, kCount - 1));
  EXPECT_EQ(misses(cache, {0, kCount - 1}), 0);
  for (size_t other = 1; other < 20; ++other) EXPECT_EQ(misses(cache, {other}), 1);
  EXPECT_EQ(misses(cache, {0, kCount - 1}), 0);
}

TEST_F(WeightCache, ForgetsUsesThatAreLongPast) {
  cpu::WeightCache cache(pointers_, 2 * kSlotBytes);
  for (int i = 0; i < 100; ++i) misses(cache, {0});
  misses(cache, {1}, 7);  // a hundred uses now count less than one
  misses(cache, {2});
  EXPECT_TRUE(cache.is_missing(matrices_[0]));
  EXPECT_FALSE(cache.is_missing(matrices_[1]));
}

TEST_F(WeightCache, LeavesToTheMapWhatFindsNoRoom) {
  cpu::WeightCache cache(pointers_, 2 * kSlotBytes);
  EXPECT_EQ(misses(cache, {3, 4, 5}), 3);
  EXPECT_FALSE(is_mapped(cache, 3) || is_mapped(cache, 4));
  EXPECT_TRUE(is_mapped(cache, 5));
}

TEST_F(WeightCache, NeverReadsAFileThatHasTakenTheModelsName) {
  cpu::WeightCache before(pointers_, 2 * kSlotBytes);
  std::filesystem::rename(scratch_.write("other", std::string(kCount * kSlotBytes, 'y')), path_);
  cpu::WeightCache after(pointers_, 2 * kSlotBytes);
  for (const size_t i : {1, 2, 3}) {
    misses(before, {i});
    misses(after, {i});
    EXPECT_FALSE(is_mapped(before, i));
    EXPECT_TRUE(is_mapped(after, i));
  }
}

class ExpertStream : public MatrixFile {
 protected:
  static constexpr size_t kExperts = 8;
  static constexpr size_t kTokens = 40;

  /// The third layer has the first one's experts again, as in a loop. All have one router, so guesses are often right.
  ExpertStream() {
    const auto stack = [&](size_t number) {
      std::vector<Linear> experts(kExperts);
      for (size_t i = 0; i < kExperts; ++i) experts[i].weight = matrices_[number * kExperts + i];
      return experts;
    };
    const Linear router = {random_tensor("router", {kExperts, kSide}, Encoding::f32, 0.1F, 2)};
    output_ = graph_.add(Embed{random_tensor("table", {kTokens, kSide}, Encoding::f32, 1, 3)});
    for (const size_t first : {0, 3, 0}) {
      const Value routes = graph_.add(Route{graph_.add(Matmul{output_, {{router}}}).front(), 2});
      const Value inner = graph_.add(ExpertMatmul{output_, routes, stack(first), stack(first + 1), Activation::silu});
      output_ = graph_.add(ExpertMatmul{
          .input = inner, .routes = routes, .matrices = stack(first + 2), .sums = true, .residual = output_});
    }
    graph_.keep(output_);
  }

  /// Of steps of one token and of many.
  std::vector<float> results(uint64_t expert_bytes) const {
    const auto backend =
        make_cpu_backend(graph_, {.most_tokens = kTokens, .most_outputs = 1, .expert_bytes = expert_bytes}, "auto", 2);
    std::mt19937 random(1);
    std::vector<float> all;
    for (size_t step = 0; step < 120; ++step) {
      Batch batch = {std::vector<int32_t>(step % 30 == 29 ? kTokens : 1)};
      for (int32_t& token : batch.tokens) token = static_cast<int32_t>(random() % kTokens);
      batch.segments = {{0, batch.tokens.size(), 0}};
      backend->step(batch);
      std::ranges::copy(backend->read(output_), std::back_inserter(all));
    }
    return all;
  }

  Graph graph_;
  Value output_{};
};

TEST_F(ExpertStream, GivesTheSameBitsWithAnyMemory) {
  const std::vector<float> in_memory = results(0);
  for (const size_t slots : {1, 5, 12, 24, 48, 100}) EXPECT_TRUE(results(slots * kSlotBytes) == in_memory) << slots;
}

#ifdef __linux__
TEST_F(ExpertStream, ReadsLessWithMoreMemoryAndEachExpertOnceWithEnough) {
  const auto matrices_read = [&](size_t slots) {
    const auto bytes_read = [] {
      std::string label;
      uint64_t bytes = 0;
      std::ifstream("/proc/self/io") >> label >> bytes;
      return bytes;
    };
    const uint64_t before = bytes_read();
    results(slots * kSlotBytes);
    return (bytes_read() - before) / kSlotBytes;
  };
  if (!std::filesystem::exists("/proc/self/io")) GTEST_SKIP() << "this kernel does not count a process's reads";
  EXPECT_NEAR(matrices_read(kCount), kCount, 1);
  EXPECT_GT(matrices_read(12), matrices_read(36) + 100);
}
#endif

}  // namespace
}  // namespace infer::test
