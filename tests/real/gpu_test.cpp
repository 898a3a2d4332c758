// A published model on a GPU, which must lose little more to rounding than the CPU does.
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "engine/loaded_model.h"
#include "formats/gguf.h"
#include "hub/hub.h"
#include "library/opening.h"
#include "quantize/quantizer.h"
#include "tests/support/running.h"
#include "tests/support/testing.h"

namespace infer::test {
namespace {

double mean_divergence(std::span<const float> right, std::span<const float> found, size_t width) {
  const auto log_total = [](std::span<const float> row) {
    return std::log(
        std::accumulate(row.begin(), row.end(), 0.0, [](double sum, double x) { return sum + std::exp(x); }));
  };
  double sum = 0;
  for (size_t first = 0; first < right.size(); first += width) {
    const double right_total = log_total(right.subspan(first, width));
    const double found_total = log_total(found.subspan(first, width));
    for (size_t i = first; i < first + width; ++i)
      sum += std::exp(right[i] - right_total) * (right[i] - right_total - found[i] + found_total);
  }
  return sum * width / right.size();
}

using RealModel = ::testing::TestWithParam<const char*>;

TEST_P(RealModel, DivergesFromTheReferenceAboutAsLittleAsOnTheCpu) {
  const Scratch scratch;
  try {
    const LoadedModel floats(open_checkpoint(hub::resolve("HuggingFaceTB/SmolLM2-135M-Instruct")));
    Machine machine(2);
    write_gguf(Quantizer(floats, {.recipe = {&preset_named("Q4_K_M")}}, machine).result(), scratch / "small.gguf");
  } catch (const Error& error) {
    GTEST_SKIP() << "the model is not at hand: " << error.what();
  }
  const Model model(scratch / "small.gguf");
  const Request request = {
      .prompt =
          model.tokenize("The tide rises twice a day because the Moon pulls harder on the near side of the Earth "
                         "than on the far side. Sailors have long kept tables of it, since a harbour that is deep "
                         "at noon may be mud by the evening."),
      .max_tokens = 0};
  const std::vector<float> reference = run_alone(model, request, {.device = "reference"}).logits;
  const auto divergence_on = [&](const char* device) {
    // A step of many tokens, and one of a few.
    const Outcome outcome = run_alone(model, request, {.batch_size = request.prompt.size() - 3, .device = device});
    return mean_divergence(reference, outcome.logits, model.vocabulary_size());
  };
  EXPECT_LT(divergence_on(GetParam()), 1.5 * divergence_on("cpu"));
}

INSTANTIATE_TEST_SUITE_P(Gpu, RealModel, ::testing::Values("vulkan"), [](const auto& tested) { return tested.param; });

}  // namespace
}  // namespace infer::test
