#include "tools/chat/repl.h"

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/terminal.h"
#include "base/text_reader.h"
#include "base/utf8.h"
#include "tools/chat/commands.h"
#include "tools/chat/line_editor.h"
#include "tools/chat/typing.h"
#include "tools/terminal/answer_view.h"

namespace infer::cli {
namespace {

void chat_on_terminal(ChatCommands& commands, const std::string& model, const std::optional<std::string>& first) {
  LineEditor editor([&](const std::string& typed) { return commands.complete(typed); });
  remark(str("Chatting with {}. /help lists the commands; Ctrl-D leaves.", model));
  std::optional<LineEditor::Entry> entry = first ? LineEditor::Entry{*first, true} : editor.read();
  for (; entry; entry = editor.read()) {
    try {
      if (entry->is_literal) commands.send(entry->text);
      if (!entry->is_literal && !commands.obey(entry->text)) return;
    } catch (const Interrupted&) {
      remark("Stopped.");
    } catch (const Error& error) {
      log::write(log::Level::error, error.what());
    } catch (const UsageError& error) {
      log::write(log::Level::error, error.what());
    }
  }
}

void chat_from_script(ChatCommands& commands, const std::optional<std::string>& first, const std::string& encoding) {
  if (first) commands.send(*first);
  TextReader reader("-", TextReader::Form::prose, encoding);
  std::string typed;
  const auto obey = [&] {
    if (!utf8::is_valid(typed)) throw Error("stdin, line {}: {}", reader.line(), reader.encoding_fault());
    return commands.obey(std::exchange(typed, {}));
  };
  for (; reader.peek() != TextReader::kEnd; reader.skip(1)) {
    if (reader.peek() != '\n') {
      typed += static_cast<char>(reader.peek());
    } else if (goes_on(typed)) {
      if (!typed.starts_with(kBlockQuotes)) typed.pop_back();
      typed += '\n';
    } else if (!obey()) {
      return;
    }
  }
  obey();
}

}  // namespace

void add_hide_thinking_flag(Flags& flags, bool& hides_thinking) {
  flags.add("--hide-thinking", hides_thinking, "Show the answer without the thinking before it");
}

void run_repl(const GenerationFlags& flags, Generator generator, const ChatStart& start) {
  const std::string name = generator.name;
  const std::string encoding = generator.encoding;
  Session session(std::move(generator), start.hides_thinking);
  ChatCommands commands(session, flags);
  for (const std::string& path : start.images) commands.attach_image(path);
  is_interactive() ? chat_on_terminal(commands, name, start.message)
                   : chat_from_script(commands, start.message, encoding);
}

}  // namespace infer::cli
