// A model with its LoRA adapters, from the names on a command line.
#pragma once

#include <string>
#include <vector>

#include "infer/model.h"
#include "tools/flags.h"

namespace infer::cli {

class ModelSource {
 public:
  explicit ModelSource(std::string model = "") : name(std::move(model)) {}
  void add_adapter_flag(Flags& flags, const std::string& help);

  /// Downloads what is missing.
  ModelSource& fetch();
  /// The rest need fetch(). Throws if `output` is one of the files that they are made of.
  void refuse_as_output(const std::string& output) const;
  Model open() const;

  std::string name;
  std::string path;
  std::vector<Adapter> adapters;  ///< as they were typed

 private:
  std::vector<Adapter> fetched_;
};

}  // namespace infer::cli
