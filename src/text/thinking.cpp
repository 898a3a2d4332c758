#include "text/thinking.h"

#include <utility>

#include "base/strings.h"

namespace infer {

Opening opening_of(const Tokenizer& tokenizer, std::span<const Token> prompt, bool is_message) {
  constexpr size_t kEnoughTokens = 24;
  std::string text;
  for (const Token token : prompt.last(std::min(kEnoughTokens, prompt.size()))) text += tokenizer.piece(token);
  const std::string_view end = trimmed(text);
  if (end.ends_with(kThinkingOpening)) return Opening::thinking;
  if (!is_message || end.ends_with(kThinkingClosing) || end.ends_with("<channel|>")) return Opening::answer;
  return end.ends_with("<|start|>assistant") ? Opening::header : Opening::fresh;
}

ThinkingSplitter::ThinkingSplitter(Opening opening, bool is_constrained)
    : place_(opening == Opening::thinking ? Place::before_thinking : Place::start), is_constrained_(is_constrained) {}

ThinkingSplitter::Parts ThinkingSplitter::push(std::string_view text) {
  held_ += text;
  const auto skip_blanks = [&](Place before, Place next) {
    if (place_ == before && !held_.erase(0, held_.find_first_not_of(kBlanks)).empty()) place_ = next;
  };
  Parts parts;
  if (place_ == Place::start) {
    if (trimmed(held_).starts_with(kThinkingOpening)) {
      held_.erase(0, held_.find(kThinkingOpening) + kThinkingOpening.size());
      place_ = Place::before_thinking;
    } else if (!kThinkingOpening.starts_with(trimmed(held_))) {
      place_ = Place::answer;
    }
  }
  skip_blanks(Place::before_thinking, Place::thinking);
  if (place_ == Place::thinking) {
    const size_t end = held_.find(kThinkingClosing);
    const bool closes = end != std::string::npos;
    parts.thinking = held_.substr(0, closes ? end : held_.size() - overlap(held_, kThinkingClosing));
    held_.erase(0, parts.thinking.size() + (closes ? kThinkingClosing.size() : 0));
    if (closes) place_ = Place::before_answer;
  }
  if (!is_constrained_) {
    skip_blanks(Place::before_answer, Place::answer);
  } else if (place_ == Place::before_answer && held_.size() >= kAfterThinking.size()) {
    if (held_.starts_with(kAfterThinking)) held_.erase(0, kAfterThinking.size());
    place_ = Place::answer;
  }
  if (place_ == Place::answer) parts.answer = std::exchange(held_, {});
  return parts;
}

ThinkingSplitter::Parts ThinkingSplitter::finish() {
  Parts parts;
  (place_ == Place::thinking ? parts.thinking : parts.answer) = std::exchange(held_, {});
  return parts;
}

}  // namespace infer
