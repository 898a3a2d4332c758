#include "tools/chat/commands.h"

#include <algorithm>
#include <filesystem>
#include <random>

#include "api/images.h"
#include "api/settings.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/variables.h"
#include "library/entry.h"
#include "tools/chat/typing.h"
#include "tools/files/image_files.h"
#include "tools/flags/machine_flags.h"
#include "tools/flags/prompt_flags.h"
#include "tools/flags/suggestion.h"
#include "tools/terminal/answer_view.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKeys = R"(
Several lines: paste them, press Alt-Enter, end a line with \, or put """ before and after.
Tab completes a command. Up and Ctrl-R find earlier messages. Ctrl-C stops an answer. Ctrl-D leaves.
)";

/// The first word, and the rest.
std::pair<std::string, std::string> split_word(std::string_view text) {
  const size_t end = std::min(text.find_first_of(kBlanks), text.size());
  return {std::string(text.substr(0, end)), std::string(trimmed(text.substr(end)))};
}

/// So "/usr/bin" and "// a comment" are messages.
bool is_command(std::string_view word) {
  return word.starts_with('/') && word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos;
}

/// As a shell would take it, or as a terminal types a file that is dropped on it.
std::string path_from(std::string typed) {
  if (typed.size() > 2 && (typed[0] == '"' || typed[0] == '\'') && typed.back() == typed[0])
    typed = typed.substr(1, typed.size() - 2);
  constexpr bool kHasEscapes = fs::path::preferred_separator != '\\';
  for (size_t at = 0; kHasEscapes && (at = typed.find('\\', at)) < typed.size() - 1; ++at) {
    if (std::isalnum(static_cast<unsigned char>(typed[at + 1])) == 0) typed.erase(at, 1);
  }
  const std::string home = variable({kHomeVariable});
  if (typed.starts_with("~/") && !home.empty()) typed.replace(0, 1, home);
  return typed == "-" ? "./-" : typed;
}

std::vector<std::string> files_near(const std::string& typed) {
  const std::string folder = typed.substr(0, typed.rfind('/') + 1);
  std::vector<std::string> paths;
  std::error_code unreadable;
  for (fs::directory_iterator entry(folder.empty() ? "." : path_from(folder), unreadable), end; entry != end;
       entry.increment(unreadable)) {
    const std::string name = entry->path().filename().string();
    if (name[0] != '.' || typed.size() > folder.size())
      paths.push_back(folder + name + (entry->is_directory(unreadable) ? "/" : ""));
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

std::span<const ChatCommands::Command> ChatCommands::commands() {
  static constexpr Command kCommands[] = {
      {"/help", "", &ChatCommands::help, "Show this"},
      {"/model", "[MODEL]", &ChatCommands::model, "Show the model, or go on with another"},
      {"/system", "[TEXT|none]", &ChatCommands::system, "Show, set or remove the system prompt"},
      {"/set", "[NAME VALUE]", &ChatCommands::set, "Show the settings, or change one"},
      {"/think", "[on|off|auto]", &ChatCommands::think, "Whether the model thinks before it answers"},
      {"/retry", "", &ChatCommands::retry, "Answer the last message again"},
      {"/undo", "", &ChatCommands::undo, "Take back the last message and its answer"},
      {"/clear", "", &ChatCommands::clear, "Start again, keeping the system prompt"},
      {"/file", "PATH", &ChatCommands::file, "Add a text file to the next message"},
      {"/image", "PATH", &ChatCommands::image, "Add an image to the next message"},
      {"/save", "PATH", &ChatCommands::save, "Write the chat to a JSON file"},
      {"/load", "PATH", &ChatCommands::load, "Go on with a saved chat"},
      {"/stats", "", &ChatCommands::stats, "Show the context in use, and the speed so far"},
      {"/exit", "", nullptr, "Leave"},
  };
  return kCommands;
}

bool ChatCommands::obey(std::string_view typed) {
  auto [name, argument] = split_word(typed);
  name = lower_case(name);
  if (!is_command(name)) {
    send(without_block_quotes(typed));
    return true;
  }
  if (name == "/quit" || name == "/bye") name = "/exit";
  if (name == "/regen") name = "/retry";
  if (name == "/read") name = "/file";
  if (name == "/?" || name == "/") name = "/help";
  const auto command = std::ranges::find(commands(), name, &Command::name);
  if (command == commands().end()) {
    std::vector<std::string> names;
    for (const Command& each : commands()) names.emplace_back(each.name);
    throw UsageError("there is no command {} (a space before it sends it as text); {}", name,
                     suggestion(name, names, "/help"));
  }
  if (command->argument.empty() && !argument.empty()) throw UsageError("{} takes nothing after it", name);
  if (command->argument == "PATH" && argument.empty()) throw UsageError("{} needs a path", name);
  if (command->run == nullptr) return false;
  (this->*command->run)(command->argument == "PATH" ? path_from(argument) : argument);
  return true;
}

std::vector<std::string> ChatCommands::complete(const std::string& typed) const {
  const std::string name = typed.substr(0, typed.find(' '));
  std::vector<std::string> choices;
  for (const Command& command : commands()) {
    if (name == typed) choices.push_back(str("{}{}", command.name, command.argument.empty() ? "" : " "));
    if (name == typed || command.name != name || (command.argument != "PATH" && name != "/model")) continue;
    for (const std::string& path : files_near(typed.substr(name.size() + 1)))
      choices.push_back(str("{} {}", name, path));
  }
  if (typed.starts_with("/think ")) choices = {"/think on", "/think off", "/think auto"};
  if (typed.starts_with("/set ")) {
    const Json settings = api::by_name(session_.generator().request);
    for (const auto& setting : settings.items()) choices.push_back(str("/set {} ", setting.key()));
  }
  std::erase_if(choices, [&](const std::string& choice) { return !choice.starts_with(typed); });
  return choices;
}

void ChatCommands::send(std::string_view text) {
  if (trimmed(text).empty()) return;
  std::string message(text);
  for (const std::string& file : std::exchange(attached_, {})) message = with_file(message, file);
  Json parts = std::exchange(images_, Json::array());
  parts.push_back({{"type", "text"}, {"text", message}});
  session_.ask(parts.size() > 1 ? parts : Json(message));
}

void ChatCommands::attach_image(const std::string& path) {
  images_.push_back(api::image_part(api::data_url(read_image(path, session_.generator().model))));
}

void ChatCommands::image(const std::string& path) {
  attach_image(path);
  remark(str("{} goes with the next message.", printable(path)));
}

void ChatCommands::help(const std::string& /*argument*/) {
  std::string text;
  for (const Command& command : commands())
    text += str("  {:24}{}\n", str("{} {}", command.name, command.argument), command.summary);
  print(text.append(kKeys));
}

void ChatCommands::model(const std::string& name) {
  const Generator& present = session_.generator();
  if (name.empty()) return print(printable(present.name) + "\n");
  Generator other = flags_.open_other(path_from(name), present.encoding);
  other.request.thinks = present.request.thinks;
  other.request.sampling.seed = present.request.sampling.seed;
  api::set_all_by_name(other.request, settings_);
  session_.use(std::move(other));
  remark(str("Chatting with {}, which sees the conversation so far.", present.name));
}

void ChatCommands::system(const std::string& text) {
  std::optional<std::string>& system = session_.conversation().system;
  if (text.empty()) {
    const std::string shown = system.value_or(entry_of(session_.generator().model).preset.system);
    if (shown.empty()) return print("There is no system prompt.\n");
    for (const std::string_view line : split(shown, '\n')) print(printable(line) + "\n");
    return;
  }
  system = text == "none" ? std::nullopt : std::optional(text);
  remark(system ? "The system prompt is set." : "The system prompt is the model's own again, if it has one.");
}

void ChatCommands::set(const std::string& argument) {
  // Ollama's forms.
  const auto [word, rest] = split_word(argument);
  if (word == "parameter") return set(rest);
  if (word == "system") return system(std::string(without_block_quotes(rest)));
  if (word == "nothink") return think("off");
  if (word == "think") return think(rest.empty() ? "on" : rest);

  ChatRequest request = session_.generator().request;
  std::string spaced = argument;
  if (const size_t end = spaced.find_first_of(" ="); end != std::string::npos) spaced[end] = ' ';
  auto [name, text] = split_word(spaced);
  if (name.empty()) {
    const Json settings = api::by_name(request);
    for (const auto& [key, value] : settings.items()) print(str("  {:19} {}\n", key, dump_json(value)));
    return;
  }
  name = lower_case(name.erase(0, name.find_first_not_of('-')));
  std::ranges::replace(name, '-', '_');
  if (name == "num_ctx") throw UsageError("the context's size is chosen at the start, with -c");
  if (text.empty()) throw UsageError("/set takes a name and a value; alone, it lists them");
  const std::string spelled = text.starts_with('.') ? "0" + text : text;
  Json value = Json::accept(spelled) ? parse_json(spelled, "the value") : Json();
  if (value.is_null() || (name == "stop" && value.is_number())) value = text;
  if (name == "seed" && value == -1) value = std::random_device()();
  const std::string setting_name = name == "n" || name == "num_predict" ? "max_tokens" : name;
  if (!api::set_by_name(request, setting_name, value)) {
    const Json settings = api::by_name(request);
    std::vector<std::string> names = {"temp"};
    for (const auto& setting : settings.items()) names.push_back(setting.key());
    throw UsageError("there is no setting {}; {}", quote(name), suggestion(name, names, "/set"));
  }
  session_.generator().chat.prepare({.sampling = request.sampling, .prompt = std::vector<Token>()});  // which checks it
  session_.generator().request = request;
  settings_.erase(setting_name);  // so that it overrides its other spellings
  settings_[setting_name] = value;
  remark(str("{} is now {}.", name == "n" ? setting_name : name,
             dump_json(name == "seed" ? Json(request.sampling.seed) : value)));
}

void ChatCommands::think(const std::string& choice) {
  if (!choice.empty() && choice != "on" && choice != "off" && choice != "auto")
    throw UsageError("/think takes on, off or auto");
  if (!session_.generator().can_switch_thinking()) throw Error("this model's chat template has no switch for thinking");
  std::optional<bool>& thinks = session_.generator().request.thinks;
  if (!choice.empty()) thinks = choice == "auto" ? std::nullopt : std::optional(choice == "on");
  remark(str("Thinking is {}.", !thinks ? "left to the template" : *thinks ? "on" : "off"));
}

void ChatCommands::retry(const std::string& /*argument*/) { session_.retry(); }

void ChatCommands::undo(const std::string& /*argument*/) {
  session_.undo();
  remark(str("The last turn is taken back; {} left.", count_of(session_.conversation().turns.size(), "turn")));
}

void ChatCommands::clear(const std::string& /*argument*/) {
  session_.start({.system = session_.conversation().system});
  attached_.clear();
  images_.clear();
  remark("The chat is cleared.");
}

void ChatCommands::file(const std::string& path) {
  if (std::error_code absent; fs::exists(path, absent) && !fs::is_regular_file(path, absent))
    throw Error("{} is not a file", path);
  const std::string text(as_message(read_prose(path, session_.generator().encoding)));
  if (trimmed(text).empty()) throw Error("{} is empty", path);
  const size_t tokens = session_.generator().model.tokenize(text).size();
  if (tokens >= session_.context_size())
    throw Error("{} has {} tokens, but the context holds {}", path, tokens, session_.context_size());
  attached_.push_back(str("File: {}\n\n{}", fs::path(path).filename().string(), text));
  remark(str("{} ({}) will follow your next message.", path, count_of(tokens, "token")));
}

void ChatCommands::save(const std::string& path) {
  session_.conversation().save(path, session_.generator().name);
  remark(str("Saved {} to {}.", count_of(session_.conversation().turns.size(), "turn"), path));
}

void ChatCommands::load(const std::string& path) {
  session_.start(Conversation::load(path));
  remark(str("Loaded {} from {}.", count_of(session_.conversation().turns.size(), "turn"), path));
}

void ChatCommands::stats(const std::string& /*argument*/) {
  const Conversation& conversation = session_.conversation();
  const ChatUsage& usage = session_.usage();
  print(str("  model    {} on {}\n", printable(session_.generator().name),
            backend_name(session_.generator().chat.options())) +
        str("  turns    {}, of which {} dropped\n", conversation.turns.size(), conversation.dropped) +
        str("  context  {} of {} tokens\n", session_.context_used(), session_.context_size()) +
        str("  read     {} at {:.1f}/s, and {} from the cache\n",
            count_of(usage.prompt_tokens - usage.cached_tokens, "token"), prefill_rate(usage), usage.cached_tokens) +
        str("  wrote    {}\n", answer_summary(usage)) +
        str("  seed     {}\n", session_.generator().request.sampling.seed));
}

}  // namespace infer::cli
