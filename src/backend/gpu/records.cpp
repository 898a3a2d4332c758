#include "backend/gpu/records.h"

#include <fstream>
#include <sstream>

#include "backend/gpu.h"
#include "base/variables.h"

namespace infer {
namespace {

/// Empty without a home folder.
std::filesystem::path records_folder() { return user_file("XDG_CACHE_HOME", ".cache", "devices"); }

std::filesystem::path record_file(std::string_view key) {
  const std::filesystem::path folder = records_folder();
  return folder.empty() ? folder : folder / str("{:016x}", std::hash<std::string_view>()(key));
}

/// With a checksum, since two processes may write at once, and a driver may crash on damaged kernels.
std::string record_heading(std::string_view key, std::string_view value) {
  return str("{}\n{:016x}\n", key, std::hash<std::string_view>()(value));
}

}  // namespace

void forget_gpus() {
  std::error_code absent;
  if (!records_folder().empty()) remove_all(records_folder(), absent);
}

namespace gpu {

void remember(std::string_view key, std::string_view value) {
  std::error_code unwritable;
  create_directories(records_folder(), unwritable);
  if (!unwritable) std::ofstream(record_file(key), std::ios::binary) << record_heading(key, value) << value;
}

std::optional<std::string> recall(std::string_view key) {
  std::ostringstream content;
  content << std::ifstream(record_file(key), std::ios::binary).rdbuf();
  const std::string all = content.str();
  std::string value = all.substr(std::min(all.size(), record_heading(key, "").size()));
  return all.starts_with(record_heading(key, value)) ? std::optional(std::move(value)) : std::nullopt;
}

std::optional<std::string> recall_verdict(std::string_view key) {
  std::optional<std::string> verdict = recall(key);
  if (!verdict || verdict->starts_with(kPassed)) return verdict;
  std::error_code gone;
  const auto written = last_write_time(record_file(key), gone);
  const bool is_recent = !gone && std::filesystem::file_time_type::clock::now() - written < std::chrono::hours(7 * 24);
  return is_recent ? verdict : std::nullopt;
}

CrashNote remember_on_crash(std::string_view key, std::string_view value) {
  return {record_file(key), record_heading(key, value).append(value)};
}

void forget(std::string_view key) {
  std::error_code absent;
  remove(record_file(key), absent);
}

}  // namespace gpu
}  // namespace infer
