// Finds the command, and turns any failure into one line and an exit status.
#include <algorithm>
#include <array>
#include <new>

#include "base/error.h"
#include "base/log.h"
#include "tools/commands/commands.h"
#include "tools/console.h"

namespace infer::cli {
namespace {

struct Command {
  std::string_view name;
  void (*run)(Flags& flags);
  std::string_view summary;
};

constexpr std::array kCommands = {
    Command{"run", run_command, "Answer a prompt; the word `run` may be left out"},
    Command{"chat", chat_command, "Talk with a model; also `infer -m MODEL` on a terminal"},
    Command{"batch", batch_command, "Answer a file of prompts, resuming where it stopped"},
    Command{"serve", serve_command, "Answer over HTTP, with OpenAI's API"},
    Command{"pull", pull_command, "Download a model"},
    Command{"list", list_command, "Show the models on this machine, and the short names"},
    Command{"inspect", inspect_command, "Describe a model"},
    Command{"convert", convert_command, "Write a model as a GGUF file"},
    Command{"quantize", quantize_command, "Write a model as a smaller GGUF file"},
    Command{"imatrix", imatrix_command, "Measure an importance matrix for quantizing"},
    Command{"tokenize", tokenize_command, "Show a text's tokens"},
    Command{"template", template_command, "Print the prompt that a chat template renders"},
    Command{"perplexity", perplexity_command, "Measure how well a model predicts a text, or matches another model"},
    Command{"bench", bench_command, "Measure speed"},
    Command{"devices", devices_command, "Show what can run a model here"},
    Command{"selftest", selftest_command, "Check a device's results against plain code"},
};

void print_overview() {
  std::string text =
      "Runs language models on this machine.\nUsage: infer -m MODEL -p TEXT\n       infer COMMAND ...\n\n";
  for (const Command& command : kCommands) text += str("  {:12}{}\n", command.name, command.summary);
  print(
      text +
      "\nSee `infer COMMAND --help` for its flags.\nExample:\n  infer -m smollm2-360m -p \"Why is the sea salty?\"\n");
}

void dispatch(std::vector<std::string> arguments) {
  if (arguments.empty()) throw UsageError("nothing to do; try `infer -m MODEL -p TEXT`, or see `infer --help`");
  if (arguments[0] == "--version") return print("infer " INFER_VERSION "\n");
  if (arguments[0] == "help" && arguments.size() > 1) arguments = {arguments[1], "--help"};
  if (arguments[0] == "--help" || arguments[0] == "-h" || arguments[0] == "help") return print_overview();
  if (arguments[0].starts_with('-')) arguments.insert(arguments.begin(), "run");

  const auto* command = std::ranges::find(kCommands, arguments[0], &Command::name);
  if (command == kCommands.end()) throw UsageError("there is no command {}; see `infer --help`", quote(arguments[0]));
  Flags flags(arguments[0], std::string(command->summary), {arguments.begin() + 1, arguments.end()});
  command->run(flags);
}

int fail(std::string_view message, int status) {
  log::write(log::Level::error, message);
  return status;
}

}  // namespace
}  // namespace infer::cli

int main(int count, char** arguments) {
  using namespace infer;
  cli::install_signal_handlers();
  try {
    cli::dispatch({arguments + 1, arguments + count});
    return 0;
  } catch (const cli::ClosedPipe&) {
    return 0;
  } catch (const Interrupted&) {
    return 130;
  } catch (const UsageError& error) {
    return cli::fail(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return cli::fail("out of memory", 1);
  } catch (const std::exception& error) {
    return cli::fail(error.what(), 1);
  }
}
