// Indexers, sparse attention, pools, relative biases and residual streams, with lists longer than a chunk.
#include <cmath>
#include <numeric>

#include "tests/backend/op_suite.h"

namespace infer::test {
namespace {

class Sparse : public OpSuite {
 protected:
  /// A GPU's stand-in is slow.
  static size_t length() { return is_gpu() ? 300 : 700; }

  Value noise(size_t width) { return input(width, normal(length() * width)); }

  /// Their products are exact, so that no backend chooses otherwise.
  Value whole_numbers(size_t width) {
    std::vector<float> numbers = normal(length() * width, 2);
    for (float& each : numbers) each = std::round(each);
    return input(width, numbers);
  }

  Value choose(size_t group, size_t count) {
    return graph_.add(Indexer{whole_numbers(3 * 20), whole_numbers(20), whole_numbers(3), group, count});
  }

  void expect_near(Value output, float error) {
    const std::vector<float> want = expected(output);
    EXPECT_LE(largest_difference(actual(output), want),
              error * largest_difference(want, std::vector<float>(want.size())));
    expect_same_bits_however_divided(output, {1, 3, 70});
  }

  /// A feature about halfway between two numbers of the cache may round the other way, by one of its steps.
  static float rounding_of(CacheEncoding cache) {
    return cache == CacheEncoding::f32  ? 64 * kEpsilon
           : cache == CacheEncoding::q8 ? 1.0F / 127
           : cache == CacheEncoding::q4 ? 1.0F / 8
                                        : 0x1p-10F;
  }
};

TEST_P(Sparse, AnIndexerListsTheBestWholeGroupsAndTheEarlierOfEquals) {
  const Value keys = input(1, {9, 2, 9, -5, 9, 2, 9, 3});
  const Value chosen = graph_.add(Indexer{input(1, {1, 1, 1, 1, 1, 1, -1, 1}), keys, {}, 2, 2});
  for (const std::vector<float>& got : {expected(chosen), actual(chosen), actual(chosen, 1)})
    EXPECT_EQ(got, (std::vector<float>{0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 2, 0, 1, 0, 3}));
}

TEST_P(Sparse, AnIndexerAgreesOverManyKeys) {
  for (const size_t group : {1, 3}) {
    graph_ = {};
    expect_near(choose(group, 50), 0);
  }
}

TEST_P(Sparse, ATokenSeesItsChosenGroupsAndTheUnfinishedOne) {
  const Value zeros = input(1, std::vector<float>(5));
  const Value means =
      graph_.add(SparseAttention{zeros, zeros, input(1, {1, 2, 4, 8, 16}), 1, 1, 2, input(1, {0, 0, 0, 1, 0})});
  for (const std::vector<float>& got : {expected(means), actual(means)})
    EXPECT_LT(largest_difference(got, std::vector<float>{1, 1.5F, 7.0F / 3, 6, 19.0F / 3}), 1e-5);
}

TEST_P(Sparse, AttentionAgreesInEveryCache) {
  for (const CacheEncoding cache :
       {CacheEncoding::f32, CacheEncoding::any_16_bits, CacheEncoding::q8, CacheEncoding::q4}) {
    if (is_gpu() && cache != CacheEncoding::any_16_bits) continue;  // the self-test has the others
    graph_ = {};
    cache_ = cache;
    expect_near(graph_.add(SparseAttention{noise(3 * 40), noise(40), noise(40), 40, 0.2F, 3, choose(3, 90)}),
                rounding_of(cache));
  }
}

TEST_P(Sparse, SummariesJoinAWindowAndSinks) {
  for (const size_t group : {2, 100}) {
    graph_ = {};
    const Value keys = noise(16);
    expect_near(graph_.add(SparseAttention{noise(2 * 16), keys, keys, 16, 0.3F, group, {}, noise(16), 70, normal(2)}),
                rounding_of(cache_));
  }
}

TEST_P(Sparse, APoolWeighsAGroupAndPerhapsTheOneBefore) {
  const Value rows = input(2, {1, 10, 3, 30, 5, 50, 7, 70});
  const Value mean = graph_.add(Pool{rows, 2});
  const Value overlapping = graph_.add(Pool{rows, 2, input(2, std::vector<float>(8)), {0, 0, 0, std::log(3.0F)}, true});
  for (const size_t step : {1, 4}) {
    EXPECT_EQ(actual(mean, step), (std::vector<float>{0, 0, 2, 20, 0, 0, 6, 60}));
    EXPECT_LT(largest_difference(actual(overlapping, step), std::vector<float>{0, 25, 0, 44}), 1e-4);
  }
}

TEST_P(Sparse, ARelativeBiasReachesAcrossChunks) {
  for (const CacheEncoding cache : {CacheEncoding::f32, CacheEncoding::any_16_bits}) {
    for (const size_t window : {0, 280}) {
      graph_ = {};
      cache_ = cache;
      expect_near(graph_.add(Attention{.queries = noise(2 * 16),
                                       .keys = noise(16),
                                       .values = noise(16),
                                       .head_size = 16,
                                       .scale = 0.25F,
                                       .window = window,
                                       .own_sinks = noise(2),
                                       .relative = RelativeBias{noise(2 * 3), normal(3 * 270, 0.5F), 270, 0.3F, 100}}),
                  2 * rounding_of(cache));
    }
  }
}

TEST_P(Sparse, SinkhornsIterationMakesRowsAndColumnsSumToOne) {
  const std::vector<float> got = actual(graph_.add(Softmax{input(9, normal(9)), 3, 40}));
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_NEAR(got[3 * i] + got[3 * i + 1] + got[3 * i + 2], 1, 1e-5);
    EXPECT_NEAR(got[i] + got[i + 3] + got[i + 6], 1, 1e-5);
  }
}

TEST_P(Sparse, NgramsChooseRowsByTheTokensSinceTheLastBoundary) {
  if (is_gpu()) return;             // the table stays with the CPU
  input(1, std::vector<float>(6));  // the tokens are 0 to 5
  std::vector<float> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Value rows =
      graph_.add(NgramEmbed{Tensor::of_floats("rows", {1000, 1}, numbers), 1, {1, 8, 64}, {{3, 100, 512}}, 3});
  // In octal: the token two back, the one before, and the token itself.
  const std::vector<float> want = {100 + 0330, 100 + 0301, 100 + 0012, 100 + 0123, 100 + 0334, 100 + 0345};
  for (const std::vector<float>& got : {expected(rows), actual(rows), actual(rows, 1)}) EXPECT_EQ(got, want);
}

INSTANTIATE_OP_SUITE(Sparse);

}  // namespace
}  // namespace infer::test
