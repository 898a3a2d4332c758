// Mesa's compiler for AMD cards, which needs no card, must find registers for every kernel.
#if INFER_HAS_VULKAN
#include <gtest/gtest.h>

#include <regex>

#include "backend/gpu/device.h"
#include "kernels/gpu/list.h"
#include "tests/support/testing.h"

namespace infer::test {
namespace {

#define INFER_VARIANT(name, a, b) {gpu::Kernel::name, a, b},
const std::vector<gpu::Variant> kPortableVariants = {INFER_PORTABLE_KERNELS(INFER_VARIANT)};

/// What RADV prints of a pipeline under this name.
long statistic(const std::string& printed, const std::string& name) {
  std::smatch found;
  return std::regex_search(printed, found, std::regex("\n" + name + ": (\\d+)")) ? std::stol(found[1]) : -1;
}

bool is_common(const gpu::Variant& variant) {
  return variant.a < 2 || variant.a == gpu::kQ4K || variant.a == gpu::kQ6K;
}

void expect_no_spills(const char* family, bool (*is_wanted)(const gpu::Variant&)) {
  const Scratch scratch;
  const ScopedVariable caches("XDG_CACHE_HOME", scratch.path().c_str());
  const ScopedVariable debug("RADV_DEBUG", "shaderstats,nocache");
  const ScopedVariable forced("RADV_FORCE_FAMILY", family);
  const Gpu gpu(find_gpu("vulkan"));
  for (const gpu::Variant& variant : kPortableVariants) {
    if (!is_wanted(variant)) continue;
    ::testing::internal::CaptureStderr();
    gpu.device().compile(std::array{gpu::Launch(variant, {}, gpu::Copy{})});
    const std::string printed = ::testing::internal::GetCapturedStderr();
    SCOPED_TRACE(str("{} {} {}", variant.name(), variant.a, variant.b));
    EXPECT_GT(statistic(printed, "VGPRs"), 0);
    EXPECT_EQ(statistic(printed, "Spilled VGPRs"), 0);
    EXPECT_EQ(statistic(printed, "Scratch size"), 0);
  }
}

// RDNA 3 has subgroups of 32. Vega, as in many laptops, has them of 64 and no dot product.
TEST(Radv, NoCommonKernelSpillsOnRdna3) { expect_no_spills("gfx1100", is_common); }

TEST(Radv, NoCommonKernelSpillsOnVega) { expect_no_spills("vega10", is_common); }

TEST(Radv, NoProductOfAnotherEncodingSpillsOnRdna3) {
  expect_no_spills("gfx1100", [](const gpu::Variant& variant) {
    return !is_common(variant) && variant.kernel != gpu::Kernel::repack && variant.kernel != gpu::Kernel::embed;
  });
}

}  // namespace
}  // namespace infer::test
#endif
