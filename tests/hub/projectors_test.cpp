#include "hub/projectors.h"

#include <gtest/gtest.h>

#include <vector>

namespace infer::test {
namespace {

std::string projector_for(const std::string& model, const std::vector<std::string>& files) {
  return hub::choose_projector(files, model).value_or("none");
}

TEST(Projectors, AreChosenByTheirNames) {
  EXPECT_EQ(projector_for("m-Q4_K_M.gguf", {"mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf"}),
            "mmproj-F16.gguf");
  EXPECT_EQ(projector_for("gemma-3-4b-it-Q4_K_M.gguf", {"mmproj-model-f16.gguf"}), "mmproj-model-f16.gguf");
  EXPECT_EQ(
      projector_for("SmolVLM-256M-Instruct-f16.gguf", {"mmproj-F16.gguf", "mmproj-SmolVLM-256m-Instruct-Q8_0.gguf"}),
      "mmproj-SmolVLM-256m-Instruct-Q8_0.gguf");
}

TEST(Projectors, OfOtherModelsAreLeftAlone) {
  EXPECT_EQ(projector_for("Qwen3-VL-8B-Q4_0.gguf", {"mmproj-Qwen3-VL-4B-F16.gguf", "Qwen3-VL-8B-F16.gguf"}), "none");
  EXPECT_EQ(projector_for("gemma-3-12b-it-Q4_0.gguf", {"mmproj-gemma-3-2b-it-F16.gguf"}), "none");
}

}  // namespace
}  // namespace infer::test
