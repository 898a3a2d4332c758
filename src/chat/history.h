// A conversation in the form that one chat template takes, with nothing lost that the template would drop or refuse.
#pragma once

#include "chat/dialect.h"
#include "chat/habits.h"
#include "chat/placeholders.h"
#include "infer/chat.h"

namespace infer::chat {

class Pictures;

/// What is changed for a template that has refused a conversation.
enum class Fitting {
  none,
  turns,            ///< the user and the assistant alternate, and tools and calls have every key that it may count on
  turns_and_tools,  ///< and the tools are listed in the system message, since it cannot write their schemas
};

struct HistoryWriter {
  /// Sets the variables `messages` and `tools`.
  void write(std::vector<ChatMessage> conversation, const std::vector<Tool>& tools, Json& variables) const;

  /// What goes before calls that the template drops, if it drops their thinking too. A thinking model that sees a turn
  /// of its own with neither thinking nor a sign of none loses its way, and calls again.
  std::string thinking_before_calls(const std::string& thought) const;
  /// For a template that drops a text beside calls. `messages` are those before theirs.
  void move_text_before(Json& calls, const std::string& text, Json& messages) const;

  /// A message's content, which may have images.
  Json content_of(const ChatMessage& message, const std::string& text) const;

  const Habits& habits;
  const Dialect& dialect;
  Placeholders& placeholders;
  Fitting fitting;
  Pictures* pictures = nullptr;  ///< if there are any
  bool writes_images = false;    ///< the template does, in a user's message
};

}  // namespace infer::chat
