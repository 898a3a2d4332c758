// How much memory a request's JSON will take on its way through the chat template.
#pragma once

#include "base/error.h"
#include "base/json.h"

namespace infer::api {

/// Keys and values in a request. Each can take 300 bytes while the prompt is made.
constexpr size_t kMostRequestItems = 1 << 18;

/// A request would take too much memory.
struct TooLarge : Error {
  using Error::Error;
};

/// Templates print JSON with indentation, which makes a hundredfold of many values that are nested deeply.
void refuse_mostly_deep(const Json& value);

}  // namespace infer::api
