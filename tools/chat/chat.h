// A conversation with a model, turn by turn.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/chat/conversation.h"
#include "tools/generator.h"

namespace infer::cli {

struct ChatUsage {
  size_t prompt_tokens = 0;  ///< those that were not in the cache
  size_t reused_tokens = 0;
  size_t answer_tokens = 0;
  size_t decoded_tokens = 0;  ///< all but each answer's first, which comes with the prompt
  double prefill_seconds = 0;
  double decode_seconds = 0;

  double prefill_rate() const { return prefill_seconds > 0 ? prompt_tokens / prefill_seconds : 0; }
  double decode_rate() const { return decode_seconds > 0 ? decoded_tokens / decode_seconds : 0; }
};

/// Every turn renders the whole history afresh, and the engine finds how much of it is in the cache.
class Chat {
 public:
  /// Throws if the model has no chat template.
  explicit Chat(Generator& generator);

  /// Streams the answer. The conversation changes only if some answer comes.
  void ask(const std::string& text);
  /// Asks the last message again with another seed, or for the first time if it got no answer.
  void retry();
  /// Takes back the last message, with its answer if it got one.
  void undo();
  /// Replaces the conversation.
  void start(Conversation conversation);

  Generator& generator() { return generator_; }
  Conversation& conversation() { return conversation_; }
  /// Template variables that override the flags'.
  Json& variables() { return variables_; }
  const ChatUsage& usage() const { return usage_; }
  size_t context_size() const { return generator_.engine.options().context_size; }
  /// The tokens of the conversation as the next prompt would hold it.
  size_t context_used();

 private:
  struct Answer {
    Json message = Json::object();
    std::optional<Finish> finish;  ///< nothing if it was interrupted
    ChatUsage usage;
  };

  std::vector<Token> prompt_for(const Conversation& conversation, size_t first_turn);
  /// Drops old turns unless `room` tokens are free.
  std::vector<Token> fit(Conversation& conversation, size_t room);
  /// `conversation` ends with the message to answer. False if no answer came.
  bool answer(Conversation conversation, size_t attempt, size_t least_room);
  Answer generate(const Request& request);
  void report(const Answer& answer, const Request& request);

  Generator& generator_;
  Conversation conversation_;
  Json variables_ = Json::object();
  std::optional<std::string> unanswered_;
  size_t attempt_ = 0;  ///< at the last turn's answer, from 0
  size_t last_answer_tokens_ = 0;
  ChatUsage usage_;
};

}  // namespace infer::cli
