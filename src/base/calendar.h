// Dates and times as people write them.
#pragma once

#include <cstdint>
#include <string>

namespace infer {

/// As strftime gives it, in up to 127 bytes. `seconds` are since 1970. Of glibc's flags, Windows obeys only '-'.
std::string format_time(const std::string& pattern, int64_t seconds, bool is_local);

/// How many seconds the local time is then ahead of UTC.
int64_t local_offset(int64_t seconds);

}  // namespace infer
