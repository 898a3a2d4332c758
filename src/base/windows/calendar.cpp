#include "base/calendar.h"

#include <ctime>

#include "base/strings.h"

namespace infer {
namespace {

std::tm parts_of(std::time_t seconds, bool is_local) {
  std::tm parts{};
  is_local ? localtime_s(&parts, &seconds) : gmtime_s(&parts, &seconds);
  return parts;
}

}  // namespace

std::string format_time(const std::string& pattern, int64_t seconds, bool is_local) {
  std::string own = pattern;
  for (const char* flag : {"%_", "%0", "%^", "%#"}) own = replaced(own, flag, "%");
  const std::tm parts = parts_of(seconds, is_local);
  char text[128];
  return {text, std::strftime(text, sizeof text, replaced(own, "%-", "%#").c_str(), &parts)};
}

int64_t local_offset(int64_t seconds) {
  std::tm parts = parts_of(seconds, true);
  return _mkgmtime(&parts) - seconds;
}

}  // namespace infer
