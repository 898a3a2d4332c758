#include "tools/terminal/console.h"

#include <cerrno>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/utf8.h"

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
  standard(Stream::out).is_terminal() ? print_styled(without_controls(text)) : print_styled(text);
}

void print_styled(std::string_view text) {
  if (standard(Stream::out).write(text)) return;
  if (errno == EPIPE) throw ClosedPipe();
  if (errno == EINTR) throw Interrupted();
  throw Error("cannot write the output: {}", last_system_error());
}

void print_json(const Json& value) { print(dump_json(value) + "\n"); }

}  // namespace infer::cli
