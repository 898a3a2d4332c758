// The loop of a chat: messages, and the commands between them.
#pragma once

#include "tools/flags/generator.h"

namespace infer::cli {

struct ChatStart {
  std::optional<std::string> message;  ///< is sent before anything is typed
  bool hides_thinking = false;
  std::vector<std::string> images;  ///< for the first message
};

void add_hide_thinking_flag(Flags& flags, bool& hides_thinking);

/// Returns when the user leaves. If stdin is not a terminal, its lines are taken as if typed, and the first error
/// ends the chat.
void run_repl(const GenerationFlags& flags, Generator generator, const ChatStart& start);

}  // namespace infer::cli
