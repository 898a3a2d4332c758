#include "base/terminal.h"

#include "base/variables.h"

namespace infer {
namespace {

std::atomic<bool> was_interrupted;  // a signal handler can reach nothing but globals

}  // namespace

bool is_interactive() { return standard(Stream::in).is_terminal() && standard(Terminal::screen()).is_terminal(); }

bool takes_styles(Stream stream) {
  return standard(stream).is_terminal() && Terminal::takes_escapes() && variable({"NO_COLOR"}).empty();
}

Stream Terminal::screen() {
  static const Stream screen = standard(Stream::err).is_terminal() ? Stream::err : Stream::out;
  return screen;
}

bool Terminal::takes_escapes() {
  static const bool is_dumb = variable({"TERM"}) == "dumb";
  return !is_dumb;
}

std::atomic<bool>& Terminal::interrupted() { return was_interrupted; }

}  // namespace infer
