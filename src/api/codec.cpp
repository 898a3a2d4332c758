#include "api/codec.h"

#include <nlohmann/json.hpp>

#include "base/calendar.h"
#include "base/format.h"

namespace infer::api {

std::string data_event(const Json& data) { return str("data: {}\n\n", dump_json(data)); }

std::string typed_event(const Json& data) {
  return str("event: {}\n{}", data["type"].get_ref<const std::string&>(), data_event(data));
}

std::string timestamp(int64_t seconds) { return format_time("%Y-%m-%dT%H:%M:%SZ", seconds, false); }

}  // namespace infer::api
