#include "tools/terminal/answer_view.h"

#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/terminal.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

std::string dimmed(std::string_view text) { return str("\x1b[2m{}\x1b[0m", text); }

}  // namespace

AnswerView::AnswerView(const Options& options) {
  if (options.is_for_reading && standard(Stream::out).is_terminal()) wrapper_.emplace(screen_size(Stream::out).columns);
  if (wrapper_ && takes_styles(Stream::out)) styler_.emplace();
  shows_thinking_ = !options.hides_thinking && (wrapper_ || log::enabled(log::Level::info));
  dims_thinking_ = takes_styles(wrapper_ ? Stream::out : Stream::err);
}

void AnswerView::write(std::string_view text) { wrapper_ ? print_styled(wrapper_->push(text)) : print(text); }

void AnswerView::write_thinking(std::string_view text) {
  if (wrapper_) return write(text);
  standard(Stream::err).write(text);
}

void AnswerView::show_thinking(std::string_view text) {
  if (!std::exchange(is_thinking_, true) && !dims_thinking_) write_thinking("<think>\n");
  const std::string safe = wrapper_ || standard(Stream::err).is_terminal() ? without_controls(text) : std::string(text);
  write_thinking(dims_thinking_ ? dimmed(safe) : safe);
}

void AnswerView::end_thinking(bool has_answer) {
  if (!std::exchange(is_thinking_, false)) return;
  write_thinking(!has_answer ? "\n" : dims_thinking_ ? "\n\n" : "\n</think>\n\n");
}

void AnswerView::show(const ChatEvent& event) {
  if (const auto* thinking = std::get_if<Thinking>(&event.what); thinking != nullptr && shows_thinking_)
    show_thinking(thinking->text);
  const auto* piece = std::get_if<Text>(&event.what);
  if (piece == nullptr) return;
  end_thinking(true);
  is_mid_line_ = !piece->text.ends_with('\n');
  const std::string safe = wrapper_ ? without_controls(piece->text) : piece->text;
  write(styler_ ? styler_->push(safe) : safe);
}

void AnswerView::finish() {
  end_thinking(false);
  if (styler_) write(styler_->finish());
  if (std::exchange(is_mid_line_, false)) write("\n");
  if (wrapper_) print_styled(wrapper_->finish());
}

ChatAnswer AnswerView::answer(Chat& chat, const PreparedRequest& request, const std::atomic<bool>& stop) {
  const auto on_event = [&](const ChatEvent& event) { show(event); };
  try {
    ChatAnswer whole = chat.answer(request, on_event, &stop);
    finish();
    return whole;
  } catch (const Error&) {
    finish();
    throw;
  }
}

void remark(std::string_view text) {
  if (!log::enabled(log::Level::info)) return;
  const std::string line = printable(text);
  standard(Stream::err).write(str("{}\n", takes_styles(Stream::err) ? dimmed(line) : line));
}

std::string answer_summary(const ChatUsage& usage) {
  return count_of(usage.answer_tokens, "token") +
         (usage.decoded_tokens > 0 ? str(" at {:.1f}/s", decode_rate(usage)) : "");
}

double prefill_rate(const ChatUsage& usage) {
  return usage.prefill_seconds > 0 ? (usage.prompt_tokens - usage.cached_tokens) / usage.prefill_seconds : 0;
}

double decode_rate(const ChatUsage& usage) {
  return usage.decode_seconds > 0 ? usage.decoded_tokens / usage.decode_seconds : 0;
}

void warn_if_cut_off(const End& end, size_t max_tokens, std::string_view limit) {
  if (end.ending != Ending::length || max_tokens == 0) return;
  const size_t tokens = end.usage.answer_tokens;
  log::warning("the answer was cut off at {}, because {}", count_of(tokens, "token"),
               tokens == max_tokens ? str("{} says so", limit) : "the context is full");
}

}  // namespace infer::cli
