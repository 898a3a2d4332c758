#include <cmath>

#include "tests/backend/op_suite.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

class Layers : public OpSuite {
 protected:
  Value attention(size_t tokens, size_t heads, size_t key_heads, size_t size, size_t window = 0) {
    graph_ = {};
    const auto random_heads = [&](size_t count) { return input(count * size, normal(tokens * count * size)); };
    return graph_.add(Attention{random_heads(heads), random_heads(key_heads), random_heads(key_heads), size,
                                2 / std::sqrt(static_cast<float>(size)), window});
  }
};

/// Normal values stay below 5, and scores below 10: an error of a few roundings in a score moves a weight by as much.
constexpr float kAttentionError = 5 * 10 * 4 * kEpsilon;

TEST_P(Layers, Norms) {
  for (const size_t size : {1, 7, 64, 100}) {
    const Value x = input(3 * size, normal(4 * 3 * size, 30));
    for (const Value output :
         {graph_.add(Norm{x, normal(size), {}, 1e-5}), graph_.add(Norm{x, normal(size), normal(size), 0.5, true})}) {
      EXPECT_LT(largest_difference(actual(output), expected(output)), 5 * 5 * 8 * kEpsilon) << size;
    }
  }
}

TEST_P(Layers, RotaryPositions) {
  const Value x = input(2 * 26, normal(70 * 2 * 26));
  for (const size_t pairs : {13, 9}) {
    for (const bool neighbours : {false, true}) {
      const Value output =
          graph_.add(Rope{x, 26, std::make_shared<RopeParameters>(RopeParameters{normal(pairs), 1.25, neighbours})});
      EXPECT_LT(largest_difference(actual(output, 9), expected(output)), 2 * 5 * 4 * kEpsilon);
    }
  }
}

TEST_P(Layers, AttentionAcrossPagesAndChunks) {
  struct Case {
    size_t tokens, heads, key_heads, size;
  };
  for (const CacheEncoding cache : {CacheEncoding::f16, CacheEncoding::f32}) {
    cache_ = cache;
    for (const Case& each : {Case{530, 2, 1, 8}, {70, 7, 1, 80}, {270, 2, 2, 20}, {20, 6, 2, 128}, {5, 100, 2, 4}}) {
      const Value output = attention(each.tokens, each.heads, each.key_heads, each.size);
      // Tensor cores take queries and weights as halves.
      const float error = is_gpu() && cache == CacheEncoding::f16 ? 5 * 0x1p-9F : kAttentionError;
      EXPECT_LT(largest_difference(actual(output), expected(output)), error) << each.size;
      expect_same_bits_however_divided(output, {1, 2, 7, 100});
    }
  }
}

TEST_P(Layers, AWindowHoldsItsOwnKeyAndThoseBefore) {
  constexpr size_t kWindow = 100;
  std::vector<float> positions(3 * kWindow + 70);
  for (size_t t = 0; t < positions.size(); ++t) positions[t] = static_cast<float>(t);
  const Value zeros = input(1, std::vector<float>(positions.size()));
  const Value means = graph_.add(Attention{zeros, zeros, input(1, positions), 1, 1, kWindow});
  for (const std::vector<float>& mean : {expected(means), actual(means), actual(means, 1)}) {
    for (size_t t = 0; t < positions.size(); ++t) {
      ASSERT_NEAR(mean[t], t < kWindow ? t / 2.0 : t - (kWindow - 1) / 2.0, 1e-3) << t;
    }
  }
  for (const size_t window : {1, 5, 64, 257}) {
    const Value output = attention(530, 3, 1, 8, window);
    EXPECT_LT(largest_difference(actual(output), expected(output)), kAttentionError) << window;
    expect_same_bits_however_divided(output, {1, 50});
  }
}

TEST_P(Layers, ANarrowCacheRoundsAsTheReference) {
  using enum CacheEncoding;
  const std::pair<CacheEncoding, CacheEncoding> kTypes[] = {{q8, q8},  {q4, q4},  {q8, q4}, {q4, any_16_bits},
                                                            {f16, q4}, {q4, f32}, {f32, q8}};
  for (const auto& [keys, values] : std::span(kTypes).first(is_gpu() ? 1 : std::size(kTypes))) {
    for (const size_t size : {20, 48, 64}) {
      SCOPED_TRACE(str("types {} and {}, size {}", static_cast<int>(keys), static_cast<int>(values), size));
      graph_ = {};
      const Value output = attention(270, 3, 1, size, 200);
      value_cache_ = cache_ = f32;
      const std::vector<float> exact = expected(output);
      cache_ = keys;
      value_cache_ = values;
      const std::vector<float> want = expected(output);
      const std::vector<float> got = actual(output);
      EXPECT_LT(largest_difference(want, exact), 4 * 5.0F / (keys == q4 || values == q4 ? 8 : 127));
      // Only a feature that is almost halfway between two codes may round the other way.
      double between = 0;
      double rounding = 0;
      for (size_t i = 0; i < got.size(); ++i) {
        between += std::abs(got[i] - want[i]);
        rounding += std::abs(exact[i] - want[i]);
      }
      EXPECT_LT(between, rounding / 20);
      expect_same_bits_however_divided(output, {1, 7, 100});
    }
  }
}

TEST_P(Layers, ValuesThatAreTheKeysAreCachedOnce) {
  using enum CacheEncoding;
  for (const CacheEncoding cache : {f32, f16, any_16_bits, q8, q4}) {
    if (is_gpu() && cache == q4) continue;
    SCOPED_TRACE(static_cast<int>(cache));
    cache_ = cache;
    for (const size_t size : {80, 64}) {
      const std::vector<float> queries = normal(270 * 8 * size);
      const std::vector<float> latents = normal(270 * 2 * size);
      const auto run_with = [&](bool is_shared) {
        graph_ = {};
        const Value keys = input(2 * size, latents);
        return graph_.add(
            Attention{input(8 * size, queries), keys, is_shared ? keys : input(2 * size, latents), size, 0.1F});
      };
      const std::vector<float> twice = actual(run_with(false));
      const size_t bytes_for_both = page_bytes();
      const Value once = run_with(true);
      // 16-bit keys that are also values are scaled to 12 bits.
      EXPECT_LE(largest_difference(actual(once), twice), cache == any_16_bits && !is_gpu() ? 5 * 0x1p-11F : 0);
      EXPECT_EQ(2 * page_bytes(), bytes_for_both);
      expect_same_bits_however_divided(once, {1, 100});
    }
  }
}

TEST_P(Layers, TheDefaultCacheIsAboutAsExactAsHalves) {
  if (is_gpu()) return;  // it is of halves there
  struct Case {
    size_t tokens, heads, size, window;
    float softcap;
  };
  for (const Case& each :
       {Case{530, 2, 8, 0, 0}, {300, 7, 80, 0, 0}, {270, 1, 128, 70, 0}, {140, 3, 112, 0, 0}, {70, 100, 20, 0, 2.5F}}) {
    tokens_ = each.tokens;
    const auto heads = [&](size_t count) { return input(count * each.size, normal(tokens_ * count * each.size)); };
    const Value output = graph_.add(Attention{heads(each.heads), heads(1), heads(1), each.size,
                                              2 / std::sqrt(static_cast<float>(each.size)), each.window, each.softcap,
                                              each.softcap == 0 ? std::vector<float>() : normal(each.heads)});
    cache_ = CacheEncoding::f32;
    const std::vector<float> exact = expected(output);
    const auto error_of = [&](const std::vector<float>& got) {
      double squares = 0;
      for (size_t i = 0; i < got.size(); ++i) squares += std::pow(got[i] - exact[i], 2);
      return std::sqrt(squares);
    };
    cache_ = CacheEncoding::f16;
    const double with_halves = error_of(expected(output));
    cache_ = CacheEncoding::any_16_bits;
    EXPECT_LT(error_of(actual(output)), 1.25 * with_halves) << each.size;
    expect_same_bits_however_divided(output, {1, 2, 7, 100});
  }
}

/// Equal scores and values give the largest sums of weights times values, and equal heads the largest scores.
TEST_P(Layers, TheDefaultCacheDoesNotOverflow) {
  cache_ = CacheEncoding::any_16_bits;
  for (const size_t features : {1, 64}) {
    std::vector<float> rows(300 * 64);
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = i % 64 < features ? -3 : 0;
    const Value x = input(64, rows);
    for (const Value values : {x, input(64, rows)}) {
      const Value keys = values == x ? x : input(64, rows);
      EXPECT_LT(largest_difference(actual(graph_.add(Attention{x, keys, values, 64, 0.125F})), rows), 3 * 0x1p-10F);
    }
  }
}

TEST_P(Layers, NaNInTheDefaultCacheReachesOnlyLaterTokens) {
  if (is_gpu()) return;
  cache_ = CacheEncoding::any_16_bits;
  std::vector<float> damaged = normal(9 * 16);
  damaged[5 * 16] = NAN;
  const Value sound = input(16, normal(9 * 16));
  const std::vector<float> got = actual(graph_.add(Attention{sound, input(16, damaged), sound, 16, 0.25F}));
  for (size_t t = 0; t < 9; ++t) EXPECT_EQ(std::isnan(got[t * 16]), t >= 5) << t;
  const Value with_damaged_values =
      graph_.add(Attention{sound, input(16, normal(9 * 16)), input(16, damaged), 16, 0.25F});
  EXPECT_TRUE(std::isnan(actual(with_damaged_values)[8 * 16]));
}

TEST_P(Layers, AHalfPrecisionCacheStaysFinite) {
  cache_ = CacheEncoding::f16;
  const Value x = input(2, {1e5, -3e9, 7e4, 1e6});
  const Value output = graph_.add(Attention{x, x, x, 2, 1});
  EXPECT_EQ(actual(output), (std::vector<float>{65504, -65504, 65504, 65504}));
  EXPECT_EQ(expected(output), actual(output));
}

INSTANTIATE_OP_SUITE(Layers);

class LongAttention : public OpSuite {};

/// Two threads get whole tasks, three get smaller ones, and forty share out the chunks.
TEST_P(LongAttention, GivesTheSameBitsHoweverThreadsShareIt) {
  cache_ = CacheEncoding::any_16_bits;
  const Value x = input(256, normal(1900 * 256));
  const Value output = graph_.add(Attention{x, x, x, 256, 0.01F});
  const std::vector<float> whole = actual(output, SIZE_MAX, 2);
  for (const size_t threads : {3, 40}) EXPECT_TRUE(actual(output, SIZE_MAX, threads) == whole) << threads;
}

INSTANTIATE_TEST_SUITE_P(Cpu, LongAttention, ::testing::Values("auto"), suite_name);

TEST(InstructionSets, OneThatIsAbsentIsNamed) {
  EXPECT_REFUSED(choose_instruction_set("sparc"), "'sparc'");
  EXPECT_EQ(choose_instruction_set("auto"), usable_instruction_sets().front());
}

}  // namespace
}  // namespace infer::test
