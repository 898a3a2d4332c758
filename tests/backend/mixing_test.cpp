// Experts, the ops with a state, and attention's options.
#include <cmath>

#include "backend/random_weights.h"
#include "base/memory.h"
#include "tests/backend/op_suite.h"

namespace infer::test {
namespace {

class Mixing : public OpSuite {
 protected:
  Value random_input(size_t tokens, size_t width, float deviation = 1) {
    return input(width, normal(tokens * width, deviation));
  }

  std::vector<Linear> stack(size_t experts, size_t rows, size_t columns, Encoding encoding) {
    std::vector<Linear> all;
    while (all.size() < experts)
      all.push_back({random_tensor("w", {rows, columns}, encoding, 1, random_()), normal(rows)});
    return all;
  }

  /// Sums of up to some hundred terms, a few of them in a row.
  void expect_close(Value output, std::initializer_list<size_t> steps, float error = 64 * kEpsilon) {
    const std::vector<float> want = expected(output);
    const float peak = largest_difference(want, std::vector<float>(want.size()));
    EXPECT_LT(largest_difference(actual(output), want), peak * error);
    expect_same_bits_however_divided(output, steps);
  }
};

TEST_P(Mixing, RoutesTakeTheBestOfTheOpenGroups) {
  const Value logits = input(6, {std::log(5.0F), 0, std::log(4.0F), std::log(3.0F), 0, std::log(2.0F)});
  const auto expect_routes = [&](const Route& route, const std::vector<float>& want) {
    const Value output = graph_.add(route);
    for (const std::vector<float>& got : {expected(output), actual(output)})
      EXPECT_LT(largest_difference(got, want), 1e-6);
  };
  expect_routes({logits, 2}, {0, 2, 5.0F / 9, 4.0F / 9});
  expect_routes({logits, 2, Scoring::softmax, false, 2}, {0, 2, 10.0F / 16, 8.0F / 16});
  expect_routes({logits, 2, Scoring::softmax, true, 1, {}, 3, 1}, {0, 1, 5.0F / 6, 1.0F / 6});
  expect_routes({logits, 2, Scoring::sigmoid, false, 1, {}, 3, 1}, {2, 3, 4.0F / 5, 3.0F / 4});
  expect_routes({logits, 1, Scoring::sigmoid, false, 1, {0, 0, 0, 0, 1, 0}}, {4, 0.5F});
}

TEST_P(Mixing, RoutesFromNaNNameRealExperts) {
  const std::vector<float> got = actual(graph_.add(Route{input(4, std::vector<float>(4, NAN)), 2}));
  EXPECT_TRUE(got[0] >= 0 && got[0] < got[1] && got[1] < 4);
}

TEST_P(Mixing, ExpertsAreGatedAndSummed) {
  const Value x = random_input(140, 41);
  const Value routes = graph_.add(Route{random_input(140, 9), 3});
  const Value inner = graph_.add(
      ExpertMatmul{x, routes, stack(9, 35, 41, Encoding::f32), stack(9, 35, 41, Encoding::f32), Activation::clamped});
  expect_close(graph_.add(ExpertMatmul{inner, routes, stack(9, 41, 35, Encoding::f32), {}, Activation::none, true, x}),
               {1, 2, 9});
  // Tensor cores round each input to a half, by up to 2^-11, as they do for a dense matrix.
  expect_close(graph_.add(ExpertMatmul{inner, {}, stack(5, 7, 21, Encoding::bf16)}), {1, 9},
               is_gpu() ? 2 * 0x1p-11F : 64 * kEpsilon);
}

TEST_P(Mixing, QuantizedExpertsGiveTheSameBitsInAnyGroups) {
  const Value routes = graph_.add(Route{random_input(30, 4), 2});
  const Value inner = graph_.add(ExpertMatmul{random_input(30, 256), routes, stack(4, 64, 256, Encoding::q4_k),
                                              stack(4, 64, 256, Encoding::q6_k), Activation::silu});
  expect_same_bits_however_divided(
      graph_.add(ExpertMatmul{inner, routes, stack(4, 300, 64, Encoding::mxfp4), {}, Activation::none, true}),
      {1, 3, 11});
}

TEST_P(Mixing, ExpertsThatAreNotChosenAreNotRead) {
  if (is_gpu()) return;  // it uploads them all
  std::vector<Linear> matrices = stack(3, 32, 32, Encoding::q8_0);
  const auto forbidden = std::make_shared<Buffer>(0);
  matrices[1].weight.view = {forbidden, forbidden->data()};
  const Value routes = graph_.add(Route{input(3, {1, 0, 2}), 2});
  EXPECT_EQ(actual(graph_.add(ExpertMatmul{random_input(1, 32), routes, matrices})).size(), 64);
}

TEST_P(Mixing, AConvolutionWeighsTheLatestTokens) {
  const Value sums = graph_.add(Convolution{input(1, {1, 2, 3, 4}), {100, 10, 1}, {0.5F}, Activation::none});
  for (const std::vector<float>& got : {expected(sums), actual(sums), actual(sums, 1)})
    EXPECT_EQ(got, (std::vector{1.5F, 12.5F, 123.5F, 234.5F}));
  graph_ = {};
  expect_close(graph_.add(Convolution{random_input(20, 203), normal(4 * 203), {}, Activation::silu}), {1, 2, 7});
  graph_ = {};  // a GPU cuts these steps into slices that are shorter than the taps
  expect_close(graph_.add(Convolution{random_input(100, 21), normal(7 * 21), normal(21), Activation::none}), {33});
}

TEST_P(Mixing, TheDeltaRuleCarriesItsState) {
  for (const auto& [key_size, value_size] : {std::pair<size_t, size_t>{128, 64}, {7, 37}}) {
    graph_ = {};
    const auto keys = [&, size = key_size] { return random_input(40, 2 * size, 0.7F / std::sqrt(size)); };
    expect_close(graph_.add(LinearAttention{keys(),
                                            keys(),
                                            random_input(40, 4 * value_size),
                                            random_input(40, 4, 4),
                                            random_input(40, 4),
                                            key_size,
                                            {-0.01F, -0.1F, -1, -16}}),
                 {1, 2, 7});
  }
}

TEST_P(Mixing, AttentionTakesASoftcapSinksAndAnEarlierLayersKeys) {
  const Value keys = random_input(300, 20);
  const Value values = random_input(300, 20);
  const Value first = graph_.add(Attention{random_input(300, 40), keys, values, 10, 1, 70, 2.5F});
  expect_close(graph_.add(Attention{first, keys, values, 10, 1, 70, 0, normal(4, 3)}), {1, 50});
}

TEST_P(Mixing, ElementsAreCombinedAndColumnsPicked) {
  const Value x = random_input(5, 37, 6);
  for (const Activation each :
       {Activation::none, Activation::gelu, Activation::sigmoid, Activation::tanh, Activation::clamped})
    expect_close(graph_.add(Elementwise{x, each, 1.5F, random_input(5, 37, 6), x}), {1});
  expect_close(graph_.add(Elementwise{random_input(5, 1), Activation::sigmoid, 1, x}), {1});
  expect_close(graph_.add(SelectColumns{x, random_input(5, 3), {35, 36, 37, 39, 0, 0}}), {1});
  expect_close(graph_.add(SelectColumns{x, {}, {2, 0, 1}, {0.5F, -3, 7}}), {1});
}

INSTANTIATE_OP_SUITE(Mixing);

}  // namespace
}  // namespace infer::test
