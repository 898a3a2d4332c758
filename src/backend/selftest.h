// Checks a backend's ops against the reference, on the machine where it runs.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/backend.h"

namespace infer {

struct Check {
  std::string name;
  /// For each of kCheckedSteps, the largest difference over the results' root mean square.
  std::vector<double> errors;
  double tolerance;
  bool is_exact = true;  ///< the steps of each phase gave the same bits

  bool passed() const;
};

/// Tokens in a step. A backend takes other kernels for each. The first two decode, and the others prefill.
constexpr size_t kCheckedSteps[] = {1, 6, 40, 140};

/// The kinds of work in a graph that may each have kernels of their own, such as "product Q4_K".
std::set<std::string> subjects_of(const Graph& graph, CacheEncoding cache);

struct SelfTest {
  std::function<std::unique_ptr<Backend>(const Graph&, const BackendOptions&)> make_backend;
  std::function<void(const Check&)> on_check = [](const Check& /*check*/) {};
  std::optional<std::set<std::string>> subjects;  ///< only the checks of these

  /// Whether all passed.
  bool run() const;
};

}  // namespace infer
