#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <thread>

#include "base/at_exit.h"
#include "base/error.h"
#include "base/files.h"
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

int status_of(int ending) { return WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending); }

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

/// A process that is stuck in a driver may not end even when it is killed, so the wait is short.
std::optional<int> await_briefly(pid_t child) {
  const Stopwatch stopwatch;
  int ending = 0;
  while (waitpid(child, &ending, WNOHANG) == 0) {
    if (stopwatch.seconds() > 5) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return status_of(ending);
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
  return status_of(status);
}

std::optional<int> listen_to_program(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                                     double seconds, const std::function<void(std::string_view)>& on_line) {
  int ends[2];
  if (pipe(ends) != 0) throw Error("cannot start {}: {}", printable(program.string()), last_system_error());
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  const Descriptor output(ends[0]);
  const pid_t child = start_with_output(program, arguments, Descriptor(ends[1]));
  std::optional<int> status;
  const AtExit stop([&] {
    if (!status && kill(child, SIGKILL) == 0) await_briefly(child);
  });
  std::string unread;
  while (true) {
    pollfd wanted = {output.get(), POLLIN, 0};
    const int ready = poll(&wanted, 1, static_cast<int>(1000 * seconds));
    if (ready == 0) return std::nullopt;
    char bytes[4096];
    const ssize_t count = ready < 0 ? -1 : read(output.get(), bytes, sizeof bytes);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return status = await_briefly(child);
    unread.append(bytes, count);
    for (; contains(unread, "\n"); unread.erase(0, unread.find('\n') + 1)) on_line(before(unread, "\n"));
  }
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
