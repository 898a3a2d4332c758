// One choice of one request: from the engine's tokens to events.
#pragma once

#include "chat/infill.h"
#include "chat/planner.h"
#include "text/stream.h"

namespace infer::chat {

class Reply {
 public:
  /// It adds to `events`, which must outlive it.
  Reply(std::shared_ptr<const Plan> plan, uint64_t request, size_t choice, std::vector<ChatEvent>& events);
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;

  /// Its callbacks refer to this reply.
  Request engine_request();

  uint64_t request() const { return request_; }
  /// Whether a stop string or a line has ended it, which the engine does not know.
  bool is_stopped() const { return stops_.stopped() || ends_.stopped() || lines_.stopped(); }
  void count_step(double seconds);
  void set_cached_tokens(size_t count) { usage_.cached_tokens = count; }
  /// Gives what was held back, and the end.
  void finish(Ending ending, std::string error, bool is_last);

 private:
  /// Gives the tokens that must follow.
  std::vector<Token> take(Token token, bool is_end);
  NewToken scored(Token token, bool is_end) const;
  std::string decoded(Token token);
  void read(std::string_view text);
  void pass_on(Parser::Events events);
  void add_text(std::string_view text);
  void add(ChatEvent::What&& what);
  uint64_t seed() const;
  std::string call_id() const;

  std::shared_ptr<const Plan> plan_;
  const Tokenizer& tokenizer_;
  uint64_t request_;
  size_t choice_;
  std::vector<ChatEvent>& events_;

  StreamDecoder decoder_;
  StopFilter ends_;
  Parser parser_;
  StopFilter stops_;
  LineFilter lines_;
  std::span<const float> logits_;  ///< of the coming token, within a step
  size_t calls_ = 0;
  ChatUsage usage_;
  std::optional<size_t> first_steps_tokens_;
};

}  // namespace infer::chat
