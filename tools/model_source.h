// A model with its LoRA adapters, from the names on a command line.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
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

/// The last part of its path, without ".gguf".
std::string short_name(const Adapter& adapter);

/// A request's scale for each of `adapters`, from a name, a list of names, an object of scales by name, or llama.cpp's
/// list of ids and scales. Those that it leaves out get zero.
std::vector<float> chosen_scales(const std::vector<Adapter>& adapters, const Json& choice);

}  // namespace infer::cli
