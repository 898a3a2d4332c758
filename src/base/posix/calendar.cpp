#include "base/calendar.h"

#include <ctime>

namespace infer {
namespace {

std::tm parts_of(std::time_t seconds, bool is_local) {
  std::tm parts{};
  is_local ? localtime_r(&seconds, &parts) : gmtime_r(&seconds, &parts);
  return parts;
}

}  // namespace

std::string format_time(const std::string& pattern, int64_t seconds, bool is_local) {
  const std::tm parts = parts_of(seconds, is_local);
  char text[128];
  return {text, std::strftime(text, sizeof text, pattern.c_str(), &parts)};
}

int64_t local_offset(int64_t seconds) { return parts_of(seconds, true).tm_gmtoff; }

}  // namespace infer
