#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "base/at_exit.h"
#include "base/child.h"
#include "base/error.h"
#include "base/stopwatch.h"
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
                    const Environment& environment, const posix_spawn_file_actions_t* files = nullptr) {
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
  errno = posix_spawn(&child, program.c_str(), files, &attributes, null_ended(arguments).data(),
                      null_ended(variables).data());
  const std::string cause = errno == 0 ? "" : last_system_error();
  posix_spawnattr_destroy(&attributes);
  if (!cause.empty()) throw Error("cannot start {}: {}", printable(program.string()), cause);
  return child;
}

int status_of_ending(int ending) { return WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending); }

pid_t start_with_output(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                        const Descriptor& output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const AtExit destroy([&] { posix_spawn_file_actions_destroy(&files); });
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  return start_program(program, arguments, current_environment(), &files);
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

std::filesystem::path this_program() {
#ifdef __APPLE__
  char path[PATH_MAX] = {};
  uint32_t size = sizeof path;
  _NSGetExecutablePath(path, &size);
  return std::filesystem::absolute(path);
#else
  return "/proc/self/exe";  // which stays the same program after an upgrade
#endif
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
  return status_of_ending(status);
}

uint64_t process_id() { return getpid(); }

bool means_killed(int status) { return status == 128 + SIGTERM || status == 128 + SIGKILL || status == 128 + SIGHUP; }

Child::Child(const std::filesystem::path& program, const std::vector<std::string>& arguments) {
  int ends[2];
  if (pipe(ends) != 0) throw Error("cannot start {}: {}", printable(program.string()), last_system_error());
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  output_ = Descriptor(ends[0]);
  process_ = start_with_output(program, arguments, Descriptor(ends[1]));
}

Child::~Child() {
  if (!has_ended_ && kill(process_, SIGKILL) == 0) await_briefly();
}

std::optional<int> Child::await_briefly() {
  const Stopwatch stopwatch;
  int ending = 0;
  while (waitpid(process_, &ending, WNOHANG) == 0) {
    if (stopwatch.seconds() > kPatienceSeconds) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  has_ended_ = true;
  return status_of_ending(ending);
}

}  // namespace infer
