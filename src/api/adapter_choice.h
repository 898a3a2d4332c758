// Naming the loaded adapters in a request.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "infer/model.h"

namespace infer::api {

struct NamedAdapter : Adapter {
  std::string short_name;
};

/// A request's scale for each of `adapters`, from a name, a list of names, an object of scales by name, or llama.cpp's
/// list of ids and scales. Those that it leaves out get zero.
std::vector<float> chosen_scales(const std::vector<NamedAdapter>& adapters, const Json& choice);

}  // namespace infer::api
