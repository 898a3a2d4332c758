// Running other programs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace infer {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

/// The file that a shell would run for this name.
std::optional<std::filesystem::path> find_program(const std::string& name);

std::filesystem::path this_program();
uint64_t process_id();
/// Random digits for the name of a temporary file.
std::string unique_suffix();

/// Whether an exit status says that the program was ended from outside.
bool means_killed(int status);

/// In this one's terminal. Gives its exit status, or 128 and the signal that ended it. Meanwhile Ctrl-C is for that
/// program alone, and a request to end this one is passed on to it. One at a time.
int run_program(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                const Environment& environment);

/// Hands each line of its output to `on_line`; it has no input, and its errors are dropped. Gives the same status, or
/// nothing if it was killed for being silent so many seconds.
std::optional<int> listen_to_program(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                                     double seconds, const std::function<void(std::string_view)>& on_line);

/// A new folder that only its owner can read. It is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Gives the new file's path.
  std::string write(const std::string& name, std::string_view text) const;

 private:
  std::filesystem::path path_;
};

}  // namespace infer
