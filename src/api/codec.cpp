#include "api/codec.h"

#include <nlohmann/json.hpp>

#include <ctime>

#include "base/format.h"

namespace infer::api {

std::string data_event(const Json& data) { return str("data: {}\n\n", dump_json(data)); }

std::string typed_event(const Json& data) {
  return str("event: {}\n{}", data["type"].get_ref<const std::string&>(), data_event(data));
}

std::string timestamp(int64_t seconds) {
  const std::time_t time = seconds;
  std::tm parts{};
  gmtime_r(&time, &parts);
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts));
  return text;
}

}  // namespace infer::api
