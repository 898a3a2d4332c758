// The one loop that answers requests: it steps the engine, and ends each reply when that or a stop string says so.
#include "infer/chat.h"

#include <map>

#include "base/error.h"
#include "base/stopwatch.h"
#include "chat/renderer.h"
#include "chat/reply.h"

namespace infer {

class Chat::Loop {
 public:
  Loop(const Model& model, const EngineOptions& engine_options, const ChatOptions& options)
      : planner(model, options), engine(model, engine_options) {}

  uint64_t submit(const std::shared_ptr<const chat::Plan>& plan) {
    const uint64_t request = next_request_++;
    try {
      for (size_t choice = 0; choice < plan->choices; ++choice) {
        auto reply = std::make_unique<chat::Reply>(plan, request, choice, events_);
        const uint64_t sequence = engine.submit(reply->engine_request());
        replies_[sequence] = std::move(reply);
      }
    } catch (...) {
      cancel(request);
      throw;
    }
    return request;
  }

  void cancel(uint64_t request) {
    std::erase_if(replies_, [&](const auto& entry) {
      if (entry.second->request() == request) engine.cancel(entry.first);
      return entry.second->request() == request;
    });
  }

  std::span<const ChatEvent> step(const std::atomic<bool>* abandon) {
    events_.clear();
    const Stopwatch stopwatch;
    std::span<const Update> updates;
    try {
      updates = engine.step(abandon);  // in which the replies get their tokens
    } catch (...) {
      replies_.clear();
      throw;
    }
    const double seconds = stopwatch.seconds();
    for (const auto& [sequence, reply] : replies_) reply->count_step(seconds);
    for (const Update& update : updates) {
      const auto entry = replies_.find(update.request);
      if (entry == replies_.end()) continue;
      entry->second->set_cached_tokens(update.reused_tokens);
      if (entry->second->is_stopped()) {
        finish(entry, Ending::stop);
      } else if (!update.error.empty()) {
        finish(entry, update.lacked_memory ? Ending::out_of_memory : Ending::failed, update.error);
      } else if (update.finish) {
        finish(entry, update.finish == Finish::stop ? Ending::stop : Ending::length);
      }
    }
    return events_;
  }

  /// Ends every reply where it stands.
  std::span<const ChatEvent> interrupt() {
    events_.clear();
    while (!replies_.empty()) finish(replies_.begin(), Ending::cancelled);
    return events_;
  }

  chat::Planner planner;
  Engine engine;

 private:
  using Replies = std::map<uint64_t, std::unique_ptr<chat::Reply>>;

  void finish(Replies::iterator entry, Ending ending, const std::string& error = "") {
    engine.cancel(entry->first);
    const std::unique_ptr<chat::Reply> reply = std::move(entry->second);
    const auto next = replies_.erase(entry);
    // A request's choices have consecutive numbers.
    const auto is_sibling = [&](Replies::iterator other) { return other->second->request() == reply->request(); };
    const bool has_more =
        (next != replies_.end() && is_sibling(next)) || (next != replies_.begin() && is_sibling(std::prev(next)));
    reply->finish(ending, error, !has_more);
  }

  uint64_t next_request_ = 0;
  Replies replies_;  ///< by the engine's numbers
  std::vector<ChatEvent> events_;
};

const std::vector<Token>& PreparedRequest::prompt() const { return plan_->request.prompt; }
size_t PreparedRequest::choices() const { return plan_->choices; }
size_t PreparedRequest::bytes() const { return plan_->bytes; }

const std::vector<std::string>& PreparedRequest::warnings() const {
  static const std::vector<std::string> kNone;
  return plan_->grammar ? plan_->grammar->warnings : kNone;
}

Chat::Chat(const Model& model, const EngineOptions& engine, const ChatOptions& options)
    : loop_(std::make_unique<Loop>(model, engine, options)) {}
Chat::Chat(Chat&&) noexcept = default;
Chat& Chat::operator=(Chat&&) noexcept = default;
Chat::~Chat() = default;

ChatAnswer Chat::answer(const PreparedRequest& request, const std::function<void(const ChatEvent&)>& on_event,
                        const std::atomic<bool>* stop) {
  if (!idle()) throw UsageError("answer() cannot be used while other requests run; use submit() and step()");
  const uint64_t number = submit(request);
  ChatAnswer first;
  try {
    while (!idle()) {
      for (const ChatEvent& event : stop != nullptr && *stop ? loop_->interrupt() : step(stop)) {
        if (on_event) on_event(event);
        if (event.choice == 0) first.add(event);
        if (const auto* end = std::get_if<End>(&event.what); end != nullptr && !end->error.empty())
          throw Error("{}", end->error);
      }
    }
  } catch (...) {
    cancel(number);
    throw;
  }
  return first;
}

PreparedRequest Chat::prepare(const ChatRequest& request) const {
  return PreparedRequest(loop_->planner.plan(request));
}
uint64_t Chat::submit(const PreparedRequest& request) { return loop_->submit(request.plan_); }
void Chat::cancel(uint64_t request) { loop_->cancel(request); }
bool Chat::idle() const { return loop_->engine.idle(); }
std::span<const ChatEvent> Chat::step(const std::atomic<bool>* abandon) { return loop_->step(abandon); }
bool Chat::template_reads(std::string_view variable) const { return loop_->planner.renderer(false).reads(variable); }
const EngineOptions& Chat::options() const { return loop_->engine.options(); }
void Chat::interleave(size_t prompt_tokens) { loop_->engine.interleave(prompt_tokens); }

}  // namespace infer
