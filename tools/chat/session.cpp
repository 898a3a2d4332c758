#include "tools/chat/session.h"

#include <algorithm>
#include <numeric>

#include "api/openai/messages.h"
#include "base/error.h"
#include "base/log.h"
#include "base/terminal.h"
#include "tools/terminal/answer_view.h"

namespace infer::cli {
namespace {

/// The context counts as full when less than this share of it, or than this many tokens, is left for an answer.
constexpr size_t kRoomDivisor = 4;
constexpr size_t kMostRoom = 4096;

}  // namespace

Session::Session(Generator generator, bool hides_thinking)
    : generator_(std::move(generator)), hides_thinking_(hides_thinking) {
  generator_.uses_template = true;
  generator_.check();
  conversation_.system = generator_.system();
}

void Session::use(Generator generator) {
  generator.uses_template = true;
  generator.check();
  generator_ = std::move(generator);
  usage_ = {};
}

void Session::ask(const Json& content) {
  unanswered_.emplace(content);
  Conversation longer = conversation_;
  longer.turns.push_back({Json{{"role", "user"}, {"content", content}}});
  if (answer(std::move(longer), 0, 0)) unanswered_.reset();
}

void Session::retry() {
  if (unanswered_) return ask(Json(*unanswered_));
  if (conversation_.turns.size() == conversation_.dropped) throw Error("there is no answer to retry");
  Conversation shorter = conversation_;
  shorter.turns.back().resize(1);
  answer(std::move(shorter), attempt_ + 1, last_answer_tokens_ + 1);
}

void Session::undo() {
  if (std::exchange(unanswered_, std::nullopt)) return;
  if (conversation_.turns.empty()) throw Error("there is nothing to undo");
  Conversation shorter = conversation_;
  shorter.turns.pop_back();
  // If that was all the model saw, it sees the turn before again.
  shorter.dropped = std::min(shorter.dropped, std::max<size_t>(shorter.turns.size(), 1) - 1);
  start(std::move(shorter));
}

void Session::start(Conversation conversation) {
  conversation_ = std::move(conversation);
  unanswered_.reset();
  attempt_ = last_answer_tokens_ = 0;
}

size_t Session::context_used() {
  return conversation_.turns.empty() ? 0 : prepare(conversation_, conversation_.dropped).prompt().size();
}

PreparedRequest Session::prepare(const Conversation& conversation, size_t first_turn, size_t attempt) const {
  ChatRequest request = generator_.request;
  request.messages = api::read_messages(conversation.messages(first_turn));
  request.continues = false;
  request.sampling.seed += attempt;
  return generator_.chat.prepare(request);
}

PreparedRequest Session::fit(Conversation& conversation, size_t room, size_t attempt) const {
  PreparedRequest request = prepare(conversation, conversation.dropped, attempt);
  if (request.prompt().size() + room <= context_size()) return request;
  // Down to half, because the KV cache is lost with the first turn: this way that happens seldom.
  std::vector<size_t> firsts(conversation.turns.size() - 1 - conversation.dropped);
  std::iota(firsts.begin(), firsts.end(), conversation.dropped);
  const auto is_too_long = [&](size_t first) {
    return prepare(conversation, first).prompt().size() > context_size() / 2;
  };
  conversation.dropped += std::ranges::partition_point(firsts, is_too_long) - firsts.begin();
  return prepare(conversation, conversation.dropped, attempt);
}

bool Session::answer(Conversation conversation, size_t attempt, size_t least_room) {
  const size_t room = std::max(least_room, std::min(context_size() / kRoomDivisor, kMostRoom));
  const PreparedRequest request = fit(conversation, std::min(room, generator_.request.max_tokens), attempt);
  if (const size_t dropped = conversation.dropped - conversation_.dropped;
      dropped > 0 && request.prompt().size() < context_size()) {
    log::warning("the context is full, so the oldest {} dropped{}",
                 dropped == 1 ? "turn is" : str("{} turns are", dropped),
                 conversation.system ? "; the system prompt is kept" : "");
  }

  const ChatAnswer answer = AnswerView({.hides_thinking = hides_thinking_, .is_for_reading = true})
                                .answer(generator_.chat, request, Terminal::interrupted());
  if (answer.end.ending == Ending::cancelled && answer.tokens.empty()) {
    remark("Stopped before an answer came. /retry asks again.");
    return false;
  }
  report(answer.end);
  Json& message =
      conversation.turns.back().emplace_back(Json{{"role", "assistant"}, {"content", answer.message.text()}});
  if (const std::string thinking = answer.message.thinking(); !thinking.empty())
    message["reasoning_content"] = thinking;
  conversation_ = std::move(conversation);
  attempt_ = attempt;
  last_answer_tokens_ = answer.tokens.size();
  return true;
}

void Session::report(const End& end) {
  const ChatUsage& usage = end.usage;
  warn_if_cut_off(end, generator_.request.max_tokens, "max_tokens");
  remark(str("[{}read {} in {:.2f} s; wrote {}; context {} of {}]", end.ending == Ending::cancelled ? "stopped; " : "",
             count_of(usage.prompt_tokens - usage.cached_tokens, "new token"), usage.prefill_seconds,
             answer_summary(usage), usage.prompt_tokens + usage.answer_tokens, context_size()));
  for (const auto count :
       {&ChatUsage::prompt_tokens, &ChatUsage::cached_tokens, &ChatUsage::answer_tokens, &ChatUsage::decoded_tokens})
    usage_.*count += usage.*count;
  usage_.prefill_seconds += usage.prefill_seconds;
  usage_.decode_seconds += usage.decode_seconds;
}

}  // namespace infer::cli
