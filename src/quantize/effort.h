// How much time calibration spends for how good a model.
#pragma once

#include <cstddef>
#include <string_view>

namespace infer {

struct Effort {
  std::string_view name;
  size_t chunks;           ///< of text, with those that are held out
  size_t gradient_chunks;  ///< the most whose gradients are taken
  bool corrects;           ///< see RoundingPlan
};

constexpr Effort kFastEffort = {"fast", 27, 8, false};
constexpr Effort kNormalEffort = {"normal", 54, 24, true};
constexpr Effort kBestEffort = {"best", 288, 64, true};
constexpr Effort kEfforts[] = {kFastEffort, kNormalEffort, kBestEffort};

}  // namespace infer
