// What the fuzzer can be aimed at.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace infer::test {

struct FuzzTarget {
  std::vector<std::string> seeds;
  /// May throw an Error or a UsageError. Anything else is a finding.
  std::function<void(const std::string& input)> run;
};

using FuzzTargets = std::map<std::string, std::function<FuzzTarget()>>;

FuzzTargets model_targets();
FuzzTargets output_targets();
FuzzTargets text_targets();

}  // namespace infer::test
