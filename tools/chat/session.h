// A conversation with a model, turn by turn.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/chat/conversation.h"
#include "tools/flags/generator.h"

namespace infer::cli {

/// Every turn renders the whole history afresh, and the engine finds how much of it is in the cache.
class Session {
 public:
  /// Throws if the model has no chat template.
  Session(Generator generator, bool hides_thinking);

  /// Streams the answer. The conversation changes only if some answer comes.
  /// `content` is a text, or a list of parts.
  void ask(const Json& content);
  /// Asks the last message again with another seed, or for the first time if it got no answer.
  void retry();
  /// Takes back the last message, with its answer if it got one.
  void undo();
  /// Replaces the conversation.
  void start(Conversation conversation);
  /// Goes on with another model. Throws, having changed nothing, if that cannot chat.
  void use(Generator generator);

  Generator& generator() { return generator_; }
  Conversation& conversation() { return conversation_; }
  const ChatUsage& usage() const { return usage_; }
  size_t context_size() const { return generator_.chat.options().context_size; }
  /// The tokens of the conversation as the next prompt would hold it.
  size_t context_used();

 private:
  /// It asks for the assistant's next message.
  PreparedRequest prepare(const Conversation& conversation, size_t first_turn, size_t attempt = 0) const;
  /// Drops old turns unless `room` tokens are free.
  PreparedRequest fit(Conversation& conversation, size_t room, size_t attempt) const;
  /// `conversation` ends with the message to answer. False if no answer came.
  bool answer(Conversation conversation, size_t attempt, size_t least_room);
  void report(const End& end);

  Generator generator_;
  bool hides_thinking_;
  Conversation conversation_;
  std::optional<Json> unanswered_;
  size_t attempt_ = 0;  ///< at the last turn's answer, from 0
  size_t last_answer_tokens_ = 0;
  ChatUsage usage_;
};

}  // namespace infer::cli
