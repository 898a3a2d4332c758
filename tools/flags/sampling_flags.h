// The flags that choose how tokens are sampled.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "infer/sampling.h"
#include "tools/flags/flags.h"

namespace infer::cli {

class SamplingFlags {
 public:
  explicit SamplingFlags(Flags& flags);

  /// `recommended` with the flags that were given in place of its values. A seed that nobody chose is random.
  Sampling over(Sampling recommended) const;
  bool has_seed() const { return seed_.has_value(); }

 private:
  template <class Number>
  void add(Flags& flags, const std::string& spec, Number Sampling::*field, const std::string& help);
  void add_dry(Flags& flags);
  void add_order(Flags& flags);
  void add_missing(Flags& flags);

  std::vector<std::function<void(Sampling&)>> changes_;
  std::optional<std::vector<std::string>> breakers_, samplers_;
  std::optional<uint64_t> seed_;
  float unused_number_ = 0;
};

}  // namespace infer::cli
