#include "api/request_size.h"

#include <nlohmann/json.hpp>

namespace infer::api {
namespace {

struct JsonExtent {
  size_t values = 0;
  size_t levels = 0;  ///< the sum of their depths
  size_t text_bytes = 0;

  void add(const Json& value, size_t depth = 0) {
    ++values;
    levels += depth;
    if (value.is_string()) text_bytes += value.get_ref<const std::string&>().size();
    if (!value.is_structured()) return;
    for (auto inner = value.begin(); inner != value.end(); ++inner) {
      if (value.is_object()) text_bytes += inner.key().size();
      add(*inner, depth + 1);
    }
  }
};

}  // namespace

size_t memory_of(const Json& value) {
  constexpr size_t kBytesOfAValue = 96;  // with its key, if both are short strings
  JsonExtent extent;
  extent.add(value);
  return extent.values * kBytesOfAValue + extent.text_bytes;
}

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
