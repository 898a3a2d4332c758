// From a request's conversation to its prompt, with one chat template.
#pragma once

#include "chat/efforts.h"
#include "chat/habits.h"
#include "chat/syntax.h"
#include "infer/chat.h"

namespace infer::chat {

struct Prompt {
  std::vector<Token> tokens;
  Opening opening;
  bool starts_message = true;  ///< so that a space which the tokenizer puts before every text is no part of the answer
};

/// It probes the template once, for any number of conversations. Any threads may share it.
class Renderer {
 public:
  /// The tokenizer must outlive it. `variables` is an object, which a request's own override.
  Renderer(const std::string& source, Json variables, const Tokenizer& tokenizer);

  const Syntax& syntax() const { return syntax_; }
  bool reads(std::string_view variable) const {
    return template_.reads(variable == kEffortVariable ? efforts_.variable() : variable);
  }

  /// `messages` stand in for the request's.
  Prompt prompt(const ChatRequest& request, std::vector<ChatMessage> messages) const;

 private:
  /// With `is_continued`, it ends within the last message.
  MarkedText render(const ChatRequest& request, std::vector<ChatMessage> messages, Json variables,
                    bool is_continued) const;
  /// Makes thinking out of a text that opens it and does not close it.
  void find_open_thinking(ChatMessage& message) const;
  /// A prompt for a new answer, and then the start of that answer: its thinking, which stays open unless it has a text.
  Prompt with_thinking_of(const ChatMessage& begun, MarkedText text, Opening opening) const;
  std::vector<Token> encode(const MarkedText& text) const;

  ChatTemplate template_;
  Json variables_;
  Efforts efforts_;
  Habits habits_;
  Syntax syntax_;
};

}  // namespace infer::chat
