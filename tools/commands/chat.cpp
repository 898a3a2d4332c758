// infer chat: a conversation on the terminal.
#include "tools/chat/repl.h"
#include "tools/commands/commands.h"

namespace infer::cli {

void chat_command(Flags& flags) {
  ChatStart start;
  GenerationFlags generation(flags);
  PromptFlags prompt(flags);
  add_image_flag(flags, start.images);
  add_hide_thinking_flag(flags, start.hides_thinking);
  if (!flags.parse(R"(infer chat smollm2-360m --system "Answer briefly.")")) return;
  generation.prepare();
  start.message = prompt.first_message();
  run_repl(generation, generation.open(prompt), start);
}

}  // namespace infer::cli
