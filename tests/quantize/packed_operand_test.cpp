#include "quantize/packed_operand.h"

#include "tests/support/products.h"

namespace infer {
namespace {

TEST(PackedOperand, IsWithinItsRoundingOfTheTrueProductAtAnyScale) {
  Machine machine(3);
  EXPECT_LT(test::factor_error(300, 70, 45, machine), 0.04);
  machine.is_exact = true;
  EXPECT_LT(test::factor_error(300, 70, 45, machine), 1e-5);
}

TEST(PackedOperand, GivesTheWholeLowerTriangle) {
  Machine machine(2);
  const Matrix rows = test::rows_of_all_scales(600, 40, 1);
  Matrix whole(600, 600);
  Matrix lower(600, 600);
  PackedOperand operand(rows.view(), machine);
  operand.add_products(rows.view(), whole.view());
  operand.add_products(rows.view(), lower.view(), Part::lower);
  for (size_t i = 0; i < 600; ++i) ASSERT_TRUE(std::equal(whole[i], whole[i] + i + 1, lower[i])) << i;
}

}  // namespace
}  // namespace infer
