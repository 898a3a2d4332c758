// Checks a backend's ops against the reference, on the machine where it runs.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/backend.h"

namespace infer {

struct Check {
  std::string name;
  /// For each of kCheckedSteps, the largest difference over the results' root mean square. Empty if it was left out.
  std::vector<double> errors;
  double tolerance;

  bool passed() const;
};

/// Tokens in a step. A backend takes other kernels for each.
constexpr size_t kCheckedSteps[] = {1, 6, 40, 140};

struct SelfTest {
  std::function<std::unique_ptr<Backend>(const Graph&, const BackendOptions&)> make_backend;
  std::function<bool(const Op&)> can_run = [](const Op& /*op*/) { return true; };
  std::function<void(const Check&)> on_check = [](const Check& /*check*/) {};
  bool is_short = false;  ///< only what most models use

  /// Whether all passed.
  bool run() const;
};

}  // namespace infer
