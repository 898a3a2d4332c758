// From a request's conversation to its prompt, with one chat template.
#pragma once

#include "chat/efforts.h"
#include "chat/habits.h"
#include "chat/syntax.h"
#include "infer/chat.h"

namespace infer::chat {

class Pictures;

struct Prompt {
  std::vector<Token> tokens;
  Opening opening;
  bool starts_message = true;  ///< so that a space which the tokenizer puts before every text is no part of the answer
};

/// It probes the template once, for any number of conversations. Any threads may share it.
class Renderer {
 public:
  /// The tokenizer must outlive it. `variables` is an object, which a request's own override. `image_marker` is the
  /// tower's, if there is one.
  Renderer(const std::string& source, Json variables, const Tokenizer& tokenizer, std::string_view image_marker = {});

  const Syntax& syntax() const { return syntax_; }
  bool reads(std::string_view variable) const {
    return template_.reads(variable == kEffortVariable ? efforts_.variable() : variable);
  }

  /// `messages` stand in for the request's. `pictures` has taken their images, if they had any.
  Prompt prompt(const ChatRequest& request, std::vector<ChatMessage> messages, Pictures* pictures = nullptr) const;

 private:
  /// With `is_continued`, it ends within the last message.
  MarkedText render(const ChatRequest& request, std::vector<ChatMessage> messages, Json variables, bool is_continued,
                    Pictures* pictures) const;
  /// Makes thinking out of a text that opens it and does not close it.
  void find_open_thinking(ChatMessage& message) const;
  /// A prompt for a new answer, and then the start of that answer: its thinking, which stays open unless it has a text.
  Prompt with_thinking_of(const ChatMessage& begun, MarkedText text, Opening opening, Pictures* pictures) const;
  std::vector<Token> encode(const MarkedText& text, Pictures* pictures) const;

  ChatTemplate template_;
  Json variables_;
  Efforts efforts_;
  Habits habits_;
  Syntax syntax_;
  bool writes_images_ = false;
};

}  // namespace infer::chat
