// Leaving word of a crash for the next run.
#pragma once

#include <filesystem>
#include <mutex>
#include <string>

namespace infer {

/// If the process crashes while this lives, the text is written to the file first. Being interrupted or killed is no
/// crash. A second note waits for the first to end.
class CrashNote {
 public:
  CrashNote(const std::filesystem::path& file, std::string text);
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote();

 private:
  std::unique_lock<std::mutex> only_one_;
};

}  // namespace infer
