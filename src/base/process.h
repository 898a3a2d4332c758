// Running another program in this one's terminal.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace infer {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

/// The file that a shell would run for this name.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// Gives its exit status, or 128 and the signal that ended it. Meanwhile Ctrl-C is for that program alone, and a
/// request to end this one is passed on to it. One at a time.
int run_program(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                const Environment& environment);

/// A new folder that only its owner can read. It is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  /// Gives the new file's path.
  std::string write(const std::string& name, std::string_view text) const;

 private:
  std::filesystem::path path_;
};

}  // namespace infer
