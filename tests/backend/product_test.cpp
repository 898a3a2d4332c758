#include <pthread.h>

#include <algorithm>
#include <cmath>

#include "backend/cpu/agreement.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/random_weights.h"
#include "base/memory.h"
#include "tests/backend/op_suite.h"
#include "tests/support/models.h"

namespace infer::test {
namespace {

/// The same weights, ending where an inaccessible page begins.
Tensor guarded(const Tensor& tensor) {
  const size_t size = round_up(tensor.bytes(), memory_page_bytes());
  const auto buffer = std::make_shared<Buffer>(size);
  std::byte* start = buffer->data() + size - tensor.bytes();
  tensor.read_rows(0, tensor.rows(), start);
  return {tensor.name, tensor.shape, tensor.encoding, {buffer, start}};
}

class Products : public OpSuite {
 protected:
  void for_each_encoding(const std::function<void(const EncodingInfo&)>& check) {
    for (const EncodingInfo& each : encodings()) {
      SCOPED_TRACE(each.name);
      graph_ = {};
      if (each.decode != nullptr) check(each);
    }
  }

  Value product(const Tensor& weights, const std::vector<float>& rows) {
    return graph_.add(Matmul{input(weights.columns(), rows), {{{weights}}}}).front();
  }

  /// Each term is off by `rounding` times its block's peak activation, and by the rounding of floats: a few of the
  /// largest weight, because an offset is summed apart, and errors that add like a random walk.
  void expect_close(const Tensor& weights, const std::vector<float>& rows, float rounding) {
    const Value output = product(weights, rows);
    const std::vector<float> want = expected(output);
    const std::vector<float> got = actual(output);
    const size_t columns = weights.columns();
    const size_t block = info(weights.encoding).block_weights;
    std::vector<float> peaks(rows.size() / block);
    for (size_t i = 0; i < rows.size(); ++i) peaks[i / block] = std::max(peaks[i / block], std::abs(rows[i]));
    for (size_t row = 0; row < weights.rows(); ++row) {
      const std::vector<float> w = weights.decode_rows(row, 1);
      for (size_t t = 0; t < tokens_; ++t) {
        double magnitude = 0;
        for (size_t k = 0; k < columns; ++k) magnitude += std::abs(w[k]) * peaks[(t * columns + k) / block];
        const size_t at = t * weights.rows() + row;
        ASSERT_NEAR(got[at], want[at], magnitude * (rounding + 4 * std::sqrt(columns) * kEpsilon)) << row << ", " << t;
      }
    }
  }

  /// More than one slice, and not a whole one; for floats, not even a whole block.
  static size_t odd_width(const EncodingInfo& each) {
    return !each.is_float() ? 1024 + each.block_weights : is_gpu() ? 307 : 1107;
  }

  /// Enough for a panel of floats, and for more than two tiles of AMX.
  static size_t many_tokens() { return is_gpu() ? 23 : 41; }
};

TEST_P(Products, AreExactWhenActivationsNeedNoRounding) {
  for_each_encoding([&](const EncodingInfo& each) {
    const size_t width = round_up(odd_width(each), 32);
    std::vector<float> rows(7 * width);
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i] = i % 32 == 5 ? -127.0F : static_cast<float>(random_() % 255) - 127;
    const Tensor weights = guarded(random_tensor("w", {32, width}, each.encoding, 1, 1));
    expect_close(weights, rows, 0);
    expect_close(weights, {rows.begin(), rows.begin() + width}, 0);
  });
}

TEST_P(Products, StayWithinHalfAStepOfEachActivation) {
  for_each_encoding([&](const EncodingInfo& each) {
    const Tensor weights = guarded(random_tensor("w", {37, odd_width(each)}, each.encoding, 1, 2));
    expect_close(weights, normal(5 * weights.columns()), each.is_float() ? 0 : 0.5F / 127);
  });
}

TEST_P(Products, RoundNoMoreThanTheInputOfBFloats) {
  if (is_gpu()) return;
  may_round_to_bf16_ = true;
  const Tensor weights = guarded(random_tensor("w", {64, 2144}, Encoding::bf16, 1, 2));
  std::vector<float> rows = normal(many_tokens() * weights.columns());
  expect_close(weights, rows, 0x1p-8F);
  expect_same_bits_however_divided(product(weights, rows), {1, 2, 3, 4, 5, 9, 16, 23, 32});
  for (float& value : rows) value = std::round(value * 32) / 32;
  expect_close(weights, rows, 0);
}

TEST_P(Products, DoNotSaturateOnExtremeCodes) {
  for_each_encoding([&](const EncodingInfo& each) {
    if (each.is_float() || each.table_bytes != 0) return;  // their codes are not multiplied
    constexpr uint8_t kFills[] = {0x00, 0xff, 0x80, 0x7f, 0x77, 0x88};
    Tensor weights{"w", {std::size(kFills), 256}, each.encoding};
    weights.reader = [&](size_t first, size_t count, std::byte* out) {
      for (size_t block = 0; block < count * 256 / each.block_weights; ++block, out += each.block_bytes) {
        std::fill_n(out, each.block_bytes, std::byte{kFills[first + block * each.block_weights / 256]});
        set_block_scale(each.encoding, out, 1);
      }
    };
    std::vector<float> rows((is_gpu() ? 5 : 16) * 256, 127);
    std::fill_n(rows.begin(), 256, -127);
    expect_close(weights, rows, 0);
    expect_same_bits_however_divided(product(weights, rows), {1});
  });
}

TEST_P(Products, GiveTheSameBitsInBothLoopsAndEveryTile) {
  for_each_encoding([&](const EncodingInfo& each) {
    const Tensor weights = guarded(random_tensor("w", {64, odd_width(each)}, each.encoding, 1, 3));
    expect_same_bits_however_divided(product(weights, normal(many_tokens() * weights.columns())),
                                     {1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 25, 10});
  });
}

TEST_P(Products, OfFloatsAreRightAtEachNarrowWidth) {
  if (is_gpu()) return;
  may_round_to_bf16_ = true;
  for (const Encoding encoding : {Encoding::f32, Encoding::bf16}) {
    for (size_t width = 32; width <= 320; width += 32) {
      graph_ = {};
      const Tensor weights = guarded(random_tensor("w", {32, width}, encoding, 1, width));
      std::vector<float> rows = normal(26 * width);
      for (float& value : rows) value = std::round(value * 32) / 32;  // which BF16 holds
      expect_close(weights, rows, 0);
      expect_same_bits_however_divided(product(weights, rows), {1, 7});
    }
  }
}

TEST_P(Products, GiveTheSameBitsWhenTokensAreCutIntoBands) {
  if (is_gpu()) return;
  const Value x = input(256, normal(301 * 256));
  const Linear linear{random_tensor("w", {40, 256}, Encoding::q4_k, 1, 5)};
  const Value output = graph_.add(Matmul{x, {{linear, Activation::none, input(40, normal(301 * 40))}}}).front();
  expect_same_bits_however_divided(output, {50, 200});
}

TEST_P(Products, PassOnLargeValuesZerosAndNaN) {
  for_each_encoding([&](const EncodingInfo& each) {
    const Tensor weights = random_tensor("w", {8, 256}, each.encoding, 1, 4);
    std::vector<float> rows = normal(256, 1e7);
    rows.resize(512);
    expect_close(weights, rows, each.is_float() ? 0 : 0.5F / 127);
    rows[300] = NAN;
    EXPECT_TRUE(std::isnan(actual(product(weights, rows)).back()));
  });
}

TEST_P(Products, ApplyBiasActivationGateAndResidual) {
  const auto linear = [&](size_t rows, Encoding encoding) {
    return Linear{random_tensor("w", {rows, 41}, encoding, 1, random_()), normal(rows), 0.75F};
  };
  const Value x = input(41, normal(9 * 41));
  const Value residual = input(35, normal(9 * 35));
  std::vector<Value> outputs = graph_.add(Matmul{x,
                                                 {{linear(35, Encoding::f16), Activation::none, residual},
                                                  {linear(3, Encoding::f32), Activation::gelu},
                                                  {linear(70, Encoding::bf16), Activation::silu}}});
  outputs.push_back(graph_.add(GatedMatmul{x, linear(45, Encoding::f32), linear(45, Encoding::f16), Activation::silu}));
  for (const Value output : outputs) {
    const float largest = output == outputs.back() ? 30 * 30 : 30;  // a sum of 41 unit terms, or a product of two
    EXPECT_LT(largest_difference(actual(output, is_gpu() ? 8 : 9), expected(output)), 16 * largest * kEpsilon);
    expect_same_bits_however_divided(output, {1, 5});
  }
}

TEST_P(Products, ShareAnInputBetweenEncodings) {
  const std::vector<float> rows = normal(6 * 512);
  Matmul together{input(512, rows)};
  for (const Encoding encoding : {Encoding::q4_k, Encoding::q6_k, Encoding::f16, Encoding::q4_k, Encoding::q8_0}) {
    together.projections.push_back({{random_tensor("w", {40, 512}, encoding, 1, random_())}});
  }
  const std::vector<Value> outputs = graph_.add(together);
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_EQ(actual(outputs[i]), actual(product(together.projections[i].linear.weight, rows)));
  }
}

INSTANTIATE_OP_SUITE(Products);

#if defined(NDEBUG) && defined(__x86_64__)
TEST(CpuProducts, FitTheSmallStackOfACallersThread) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  ASSERT_EQ(pthread_attr_setstacksize(&small, 96 << 10), 0);
  pthread_attr_setguardsize(&small, 1 << 20);
  const auto multiply = [](void* /*unused*/) -> void* {
    for (const Encoding encoding : {Encoding::f16, Encoding::bf16, Encoding::q6_k}) {
      Graph graph;
      const Value x = graph.add(Embed{Tensor::of_floats("input", {1, 1024}, std::vector<float>(1024, 0))});
      const Value output = graph.add(Matmul{x, {{{random_tensor("w", {32, 1024}, encoding, 1, 1)}}}}).front();
      graph.keep(output);
      const auto backend = make_cpu_backend(graph, {40, 40}, "auto", 1);
      backend->step({.tokens = std::vector<int32_t>(40), .segments = {{0, 40}}});
      EXPECT_EQ(std::ranges::count(backend->read(output), 0), 40 * 32);
    }
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &small, multiply, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
}
#endif

TEST(AmxCheck, FindsOneWrongTotalInAnyKindOfWeights) {
  static const cpu::Kernels& trusted = cpu::kernels_for("portable");
  EXPECT_TRUE(cpu::products_agree(trusted, trusted));
  static Encoding broken;
  cpu::Kernels tested = trusted;
  tested.product = [](Encoding encoding) {
    cpu::ProductKernel kernel = trusted.product(encoding);
    if (encoding != broken) return kernel;
    kernel.multiply = [](const std::byte* strip, size_t columns, const std::byte* input, size_t tokens, float* totals,
                         float* scratch) {
      trusted.product(broken).multiply(strip, columns, input, tokens, totals, scratch);
      float& last = totals[tokens * cpu::kStripRows - 1];
      last = broken == Encoding::bf16 ? last + 0.01F : std::nextafter(last, INFINITY);
    };
    return kernel;
  };
  for (const Encoding encoding : {Encoding::q4_k, Encoding::q8_0, Encoding::bf16}) {
    broken = encoding;
    EXPECT_FALSE(cpu::products_agree(tested, trusted)) << info(encoding).name;
  }
}

#if INFER_EMULATE_AVX512
TEST(AmxCheck, PassesOnTheModelOfTheTiles) { EXPECT_EQ(choose_instruction_set("auto"), "amx"); }
#endif

}  // namespace
}  // namespace infer::test
