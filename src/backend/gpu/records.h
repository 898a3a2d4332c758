// What is known of this machine's GPUs from earlier runs: verdicts, speeds and compiled kernels. A record that cannot
// be written or read is simply found out again.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/crash_note.h"

namespace infer::gpu {

/// A verdict is one of these two, or else says what went wrong, as in "crashed".
constexpr std::string_view kPassed = "passed";
constexpr std::string_view kPassedInexactly = "passed, but its bits depend on the step";

void remember(std::string_view key, std::string_view value);
std::optional<std::string> recall(std::string_view key);
/// As recall(), but a failure counts only for a week.
std::optional<std::string> recall_verdict(std::string_view key);
/// Remembers it if the process crashes while the result lives.
[[nodiscard]] CrashNote remember_on_crash(std::string_view key, std::string_view value);
void forget(std::string_view key);

}  // namespace infer::gpu
