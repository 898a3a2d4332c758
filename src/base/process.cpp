#include "base/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <fstream>

#include "base/error.h"
#include "base/strings.h"
#include "base/variables.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it in no header

namespace infer {
namespace {

std::atomic<pid_t> running_child = 0;  // a signal handler can reach nothing but globals

/// The terminal sends its own signals to both programs.
void pass_on_signal(int signal) {
  if (const pid_t child = running_child; child > 0 && signal != SIGINT && signal != SIGQUIT) kill(child, signal);
}

std::vector<char*> null_ended(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

pid_t start_program(const std::filesystem::path& program, std::vector<std::string> arguments,
                    const Environment& environment) {
  arguments.insert(arguments.begin(), program);
  std::vector<std::string> variables;
  variables.reserve(environment.size());
  for (const auto& [name, value] : environment) variables.push_back(str("{}={}", name, value));
  // Signals that this program ignores would stay ignored.
  sigset_t usual;
  sigemptyset(&usual);
  sigaddset(&usual, SIGPIPE);
  sigaddset(&usual, SIGXFSZ);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &usual);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  errno = posix_spawn(&child, program.c_str(), nullptr, &attributes, null_ended(arguments).data(),
                      null_ended(variables).data());
  const std::string cause = errno == 0 ? "" : last_system_error();
  posix_spawnattr_destroy(&attributes);
  if (!cause.empty()) throw Error("cannot start {}: {}", printable(program.string()), cause);
  return child;
}

}  // namespace

Environment current_environment() {
  Environment all;
  for (char** entry = environ; *entry != nullptr; ++entry) all.emplace(before(*entry, "="), after(*entry, "="));
  return all;
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  const std::string folders = variable({"PATH"});
  for (const std::string_view folder : split(folders, ':')) {
    std::filesystem::path file = std::filesystem::path(folder) / name;
    std::error_code absent;
    if (!folder.empty() && is_regular_file(file, absent) && access(file.c_str(), X_OK) == 0) return file;
  }
  return std::nullopt;
}

int run_program(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                const Environment& environment) {
  constexpr std::array kSignals = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
  std::array<struct sigaction, kSignals.size()> earlier{};
  struct sigaction passing {};
  passing.sa_handler = pass_on_signal;
  running_child = start_program(program, arguments, environment);
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &passing, &earlier[i]);
  int status = 0;
  while (waitpid(running_child, &status, 0) < 0 && errno == EINTR) continue;
  running_child = 0;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier[i], nullptr);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "infer-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot make {}: {}", printable(pattern), last_system_error());
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

std::string TemporaryFolder::write(const std::string& name, std::string_view text) const {
  const std::filesystem::path file = path_ / name;
  if (!(std::ofstream(file) << text << std::flush))
    throw Error("cannot write {}: {}", printable(file.string()), last_system_error());
  return file;
}

}  // namespace infer
