#include "tools/terminal/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/utf8.h"
#include "tools/terminal/signals.h"

namespace infer::cli {

std::string without_controls(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const utf8::Character next = utf8::first(text);
    const bool is_control =
        (next.code < ' ' && next.code != '\n' && next.code != '\t') || (next.code >= 0x7f && next.code < 0xa0);
    if (next.code != '\r') utf8::append(safe, is_control ? utf8::kReplacement : next.code);
    text.remove_prefix(next.length);
  }
  return safe;
}

void print(std::string_view text) {
  isatty(STDOUT_FILENO) != 0 ? print_styled(without_controls(text)) : print_styled(text);
}

void print_styled(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE) {
      throw ClosedPipe();
    } else if (errno == EINTR) {
      check_interrupt();
    } else {
      throw Error("cannot write the output: {}", last_system_error());
    }
  }
}

void print_json(const Json& value) { print(dump_json(value) + "\n"); }

ScreenSize screen_size(int descriptor) {
  winsize size{};
  const bool is_known = ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0;
  return is_known ? ScreenSize{size.ws_row, size.ws_col} : ScreenSize{24, 80};
}

}  // namespace infer::cli
