#include "tools/chat/answer_view.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/strings.h"
#include "tools/chat/terminal.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

std::string dimmed(std::string_view text) { return str("\x1b[2m{}\x1b[0m", text); }

}  // namespace

AnswerView::AnswerView(Opening opening, bool is_constrained, bool hides_thinking)
    : is_terminal_(isatty(STDOUT_FILENO) != 0),
      is_styled_(takes_styles(STDOUT_FILENO)),
      hides_thinking_(hides_thinking),
      splitter_(opening, is_constrained) {}

void AnswerView::write(std::string_view plain, std::string_view styled) {
  is_styled_ ? print_styled(styled) : print(plain);
  if (!plain.empty()) at_line_start_ = plain.ends_with('\n');
}

void AnswerView::show(const ThinkingSplitter::Parts& parts) {
  const auto safe = [&](const std::string& text) { return is_terminal_ ? without_controls(text) : text; };
  // Where it cannot be dimmed, thinking keeps its tags.
  if (!parts.thinking.empty() && !hides_thinking_) {
    if (thinking_.empty() && !is_styled_) write("<think>\n", "");
    write(safe(parts.thinking), dimmed(safe(parts.thinking)));
  }
  thinking_ += parts.thinking;
  if (parts.answer.empty()) return;
  if (answer_.empty() && !thinking_.empty() && !hides_thinking_) {
    if (!at_line_start_) write("\n", "\n");
    write("</think>\n\n", "\n");
  }
  answer_ += parts.answer;
  write(safe(parts.answer), styler_.push(safe(parts.answer)));
}

Json AnswerView::finish() {
  show(splitter_.finish());
  write("", styler_.finish());
  if (!at_line_start_) write("\n", "\n");
  Json message = {{"role", "assistant"}, {"content", answer_}};
  if (!thinking_.empty()) message["reasoning_content"] = trimmed(thinking_);
  return message;
}

void remark(std::string_view text) {
  if (!log::enabled(log::Level::info)) return;
  const std::string line = printable(text);
  std::fputs(str("{}\n", takes_styles(STDERR_FILENO) ? dimmed(line) : line).c_str(), stderr);
}

}  // namespace infer::cli
