// What the fuzzer can be aimed at.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace infer::cli {
struct Generator;
}  // namespace infer::cli

namespace infer::test {

struct FuzzTarget {
  std::vector<std::string> seeds;
  /// May throw an Error or a UsageError. Anything else is a finding.
  std::function<void(const std::string& input)> run;
};

using FuzzTargets = std::map<std::string, std::function<FuzzTarget()>>;

FuzzTargets model_targets();
FuzzTargets output_targets();
FuzzTargets protocol_targets();
FuzzTargets text_targets();

/// A tiny model with tools in its template.
cli::Generator& generator();

}  // namespace infer::test
