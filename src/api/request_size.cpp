#include "api/request_size.h"

#include <nlohmann/json.hpp>

namespace infer::api {
namespace {

struct JsonExtent {
  size_t values = 0;
  size_t levels = 0;  ///< the sum of their depths

  void add(const Json& value, size_t depth = 0) {
    ++values;
    levels += depth;
    if (!value.is_structured()) return;
    for (const Json& inner : value) add(inner, depth + 1);
  }
};

}  // namespace

void refuse_mostly_deep(const Json& value) {
  constexpr size_t kDeepestOnAverage = 24;
  constexpr size_t kFreeLevels = 1 << 16;
  JsonExtent extent;
  extent.add(value);
  if (extent.levels > kFreeLevels + kDeepestOnAverage * extent.values)
    throw TooLarge("the request has {} values that are nested over {} deep on average", extent.values,
                   kDeepestOnAverage);
}

}  // namespace infer::api
