#include "quantize/rounder.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "formats/gguf.h"
#include "quantize/budget.h"
#include "tests/support/models.h"

namespace infer {
namespace {

class Rounding : public ::testing::Test {
 protected:
  Matrix normal(size_t rows, size_t columns) {
    Matrix matrix(rows, columns);
    for (float& value : matrix.values) value = std::normal_distribution<float>()(random_);
    return matrix;
  }

  /// Of inputs that are alike in a few directions.
  Matrix hessian(size_t size) {
    const Matrix directions = normal(size, 24);
    Matrix sums(size, size);
    for (size_t i = 0; i < size; ++i) {
      for (size_t j = 0; j < size; ++j)
        sums[i][j] = std::inner_product(directions[i], directions[i] + 24, directions[j], i == j ? 2.0F : 0.0F);
    }
    return sums;
  }

  static Tensor tensor_of(const Matrix& matrix) {
    return Tensor::of_floats("w", {matrix.rows, matrix.columns}, {matrix.values.begin(), matrix.values.end()});
  }

  /// The weights as the plain decoder reads them back.
  std::vector<float> round(const Tensor& weights, const Writable& target, Loss loss) {
    return rounded(weights, target, std::make_shared<Loss>(std::move(loss)), machine_).decode_all();
  }

  /// The mean over the rows of e H eᵀ.
  static double loss_of(const Matrix& weights, std::span<const float> result, const Matrix& hessian) {
    double sum = 0;
    std::vector<double> errors(weights.columns);
    for (size_t row = 0; row < weights.rows; ++row) {
      for (size_t i = 0; i < errors.size(); ++i) errors[i] = weights[row][i] - result[row * errors.size() + i];
      for (size_t i = 0; i < errors.size(); ++i)
        sum += errors[i] * std::inner_product(errors.begin(), errors.end(), hessian[i], 0.0);
    }
    return sum / weights.rows;
  }

  std::mt19937 random_;
  Machine machine_{2};
};

TEST_F(Rounding, LosesAboutAsLittleAsLlamaCpp) {
  const Checkpoint file = read_gguf(test::fixture("rounding.gguf"));
  const Tensor& weights = test::tensor(file, "weights");
  const std::vector<float> exact = weights.decode_all();
  const std::vector<float> importance = test::tensor(file, "importance").decode_all();
  for (const std::string_view isa : usable_instruction_sets()) {
    Machine machine(1, isa);
    for (const Writable& target : writables()) {
      const std::string name(info(target.encoding).name);
      const std::vector<float> result =
          rounded(weights, target, std::make_shared<Loss>(Loss::of_squares(importance, importance.size())), machine)
              .decode_all();
      double loss = 0;
      for (size_t i = 0; i < exact.size(); ++i)
        loss += importance[i % importance.size()] * std::pow(exact[i] - result[i], 2);
      EXPECT_LT(loss / *file.metadata.number(name), 1.01) << name << " on " << isa;
    }
  }
}

TEST_F(Rounding, FeedbackLowersTheLossThatItPredicts) {
  const Matrix weights = normal(16, 512);
  const Matrix inputs = hessian(512);
  std::vector<size_t> rows(weights.rows);
  std::iota(rows.begin(), rows.end(), 0);
  Matrix damped = inputs;
  std::vector<float> diagonal(512);
  for (size_t i = 0; i < 512; ++i) diagonal[i] = inputs[i][i];
  std::ranges::sort(diagonal);
  for (size_t i = 0; i < 512; ++i) damped[i][i] += 0.2F * diagonal[256];
  for (const Writable& target : writables()) {
    SCOPED_TRACE(info(target.encoding).name);
    const Loss loss = Loss::of_hessian(inputs, runs_of(target.grid), {}, machine_);
    const double found = loss_of(weights, round(tensor_of(weights), target, loss), damped);
    EXPECT_LT(found, 0.4 * loss_of(weights, round(tensor_of(weights), target, Loss::of_squares({}, 512)), damped));
    const Writable* const targets[] = {&target};
    EXPECT_NEAR(mean_losses(tensor_of(weights), rows, targets, loss, machine_)[0] / found, 1, 1e-3);
  }
}

TEST_F(Rounding, LaterRowsMakeUpForEarlierOnes) {
  constexpr size_t kRows = 150;
  const Matrix weights = normal(2 * kRows, 64);
  const Matrix outputs = hessian(kRows);
  const size_t runs[] = {1};
  const Loss down = Loss::of_hessian(outputs, runs, {}, machine_);
  const BandLoss bands[] = {{0, down}, {kRows, down}};
  const Writable& target = *find_writable(Encoding::q5_0);
  const Loss across = Loss::of_squares({}, 64);
  const std::vector<float> together = round_bands("matrix", weights, target, across, bands, machine_).decode_all();
  const std::vector<float> apart = round(tensor_of(weights), target, across);
  for (const BandLoss& band : bands) {
    const auto columns = [&](std::span<const float> values) {
      return Matrix(View{&values[band.first_row * 64], kRows, 64, 64}.transposed());
    };
    EXPECT_LT(loss_of(columns(weights.values), columns(together).values, outputs),
              0.6 * loss_of(columns(weights.values), columns(apart).values, outputs));
  }
}

TEST_F(Rounding, TakesZerosConstantsAndUnusedInputs) {
  Matrix weights = normal(19, 256);
  std::fill_n(weights[0], 256, 0.0F);
  std::fill_n(weights[1], 256, 0.5F);
  std::fill_n(weights[2], 256, -0.5F);
  std::fill_n(weights[3], 256, 1e-30F);
  std::fill_n(weights[4], 64, 0.0F);
  std::vector<float> partly_unused(256);
  partly_unused[7] = 1e20F;
  for (const Writable& target : writables()) {
    SCOPED_TRACE(info(target.encoding).name);
    for (const Loss& loss : {Loss::of_squares(std::vector<float>(256), 256), Loss::of_squares(partly_unused, 256),
                             Loss::of_hessian(Matrix(256, 256), runs_of(target.grid), {}, machine_)}) {
      const std::vector<float> result = round(tensor_of(weights), target, loss);
      EXPECT_LT(test::largest_difference(result, weights.values), 4);
      if (loss.importance[7] > 2) continue;
      EXPECT_LT(test::largest_difference(std::span(result).first(1024), std::span(weights.values).first(1024)), 0.06);
    }
  }
}

TEST_F(Rounding, RefusesWhatCannotBeStored) {
  for (const Writable& target : writables()) {
    for (const float weight : {NAN, INFINITY, 1e10F}) {
      Matrix weights = normal(40, 256);
      weights[37][5] = weight;
      EXPECT_REFUSED(round(tensor_of(weights), target, Loss::of_squares({}, 256)), "NaN or too large")
          << info(target.encoding).name;
    }
  }
}

TEST_F(Rounding, TheCholeskyFactorMultipliesBack) {
  const Matrix whole = hessian(300);
  Matrix factor = whole;
  ASSERT_TRUE(factor_cholesky(factor, machine_));
  for (size_t i = 0; i < 300; ++i) {
    for (size_t j = 0; j <= i; ++j)
      ASSERT_NEAR(std::inner_product(factor[j], factor[j] + j + 1, factor[i], 0.0), whole[i][j], 1e-3);
  }
  factor = whole;
  factor[200][200] = -1;
  EXPECT_FALSE(factor_cholesky(factor, machine_));
}

TEST_F(Rounding, DividingByTheFactorsUndoesAProductWithTheHessian) {
  const Matrix whole = hessian(300);
  const size_t runs[] = {300};
  const Loss loss = Loss::of_hessian(whole, runs, {0, 1e-6F}, machine_);
  const Matrix rows = normal(40, 300);
  Matrix products(40, 300);
  for (size_t i = 0; i < 40; ++i) {
    for (size_t j = 0; j < 300; ++j)
      products[i][j] = std::inner_product(rows[i], rows[i] + 300, whole[j], 0.0) / loss.unit;
  }
  divide_by_factors(products, loss.feedback, loss.importance, machine_);
  EXPECT_LT(test::largest_difference(products.values, rows.values), 2e-3);
}

TEST(Budget, TakesASlowerOfferOnlyForAGainThatIsWorthIt) {
  const auto choice = [](double slow_cost) { return spend({{{10, 100, 1}, {10, slow_cost, 1.5}}}, 10)[0]; };
  EXPECT_EQ(choice(99), 0);
  EXPECT_EQ(choice(70), 1);
}

TEST(Budget, FindsWhatTryingEverythingFinds) {
  std::mt19937 random;
  for (int round = 0; round < 20; ++round) {
    std::vector<std::vector<Offer>> lists(5);
    for (auto& list : lists) {
      while (list.size() < 4)
        list.push_back({list.empty() ? 10 : 10 + random() % 1000, static_cast<double>(random() % 1000)});
    }
    const uint64_t budget = 50 + random() % 2000;
    const auto cost_of = [&](auto choice) {
      Offer sum{};
      for (size_t i = 0; i < 5; ++i) sum = {sum.bytes + lists[i][choice(i)].bytes, sum.cost + lists[i][choice(i)].cost};
      return sum.bytes <= budget ? sum.cost : INFINITY;
    };
    double least = INFINITY;
    for (size_t all = 0; all < 1024; ++all)
      least = std::min(least, cost_of([&](size_t i) { return all >> 2 * i & 3; }));
    const std::vector<size_t> choices = spend(lists, budget);
    EXPECT_EQ(cost_of([&](size_t i) { return choices[i]; }), least);
  }
}

}  // namespace
}  // namespace infer
