#include "base/process.h"

#include <array>
#include <cerrno>
#include <random>

#include "base/child.h"
#include "base/error.h"
#include "base/privacy.h"
#include "base/stopwatch.h"
#include "base/strings.h"

namespace infer {

std::optional<int> listen_to_program(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                                     double seconds, const std::function<void(std::string_view)>& on_line) {
  constexpr int kMilliseconds = 100;
  Child child(program, arguments);
  std::string unread;
  while (true) {
    for (const Stopwatch silence; !child.output().wait_until_readable(kMilliseconds);) {
      if (silence.seconds() > seconds) return std::nullopt;
    }
    std::array<char, 4096> bytes;
    const std::optional<size_t> count = child.output().read(bytes);
    if (!count && errno == EINTR) continue;
    if (count.value_or(0) == 0) return child.await_briefly();
    unread.append(bytes.data(), *count);
    for (; contains(unread, "\n"); unread.erase(0, unread.find('\n') + 1)) on_line(before(unread, "\n"));
  }
}

std::string unique_suffix() {
  std::random_device source;
  return str("{:08x}{:08x}", source(), source());
}

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / ("infer-" + unique_suffix())) {
  if (!make_private_folder(path_)) throw Error("cannot make {}: {}", printable(path_.string()), last_system_error());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

std::string TemporaryFolder::write(const std::string& name, std::string_view text) const {
  std::string path = (path_ / name).string();
  if (const Descriptor file(path, Descriptor::Access::replace); !file || !file.write(text))
    throw Error("cannot write {}: {}", printable(path), last_system_error());
  return path;
}

}  // namespace infer
