// Finds the command, and turns any failure into one line and an exit status.
#include <algorithm>
#include <bit>
#include <filesystem>
#include <new>

#include "backend/tested_gpu.h"
#include "base/edit_distance.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/process.h"
#include "base/signals.h"
#include "hub/hub.h"
#include "tools/commands/commands.h"
#include "tools/flags/suggestion.h"
#include "tools/terminal/console.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {
namespace {

void print_overview() {
  std::string text =
      "Runs language models on this machine.\nUsage: infer run MODEL TEXT\n       infer -m MODEL -p TEXT\n"
      "       infer COMMAND ...\n       infer --version\n\n";
  for (const Command& command : kCommands) text += str("  {:12}{}\n", command.name, command.summary);
  print(text +
        "\nSee `infer COMMAND --help` for its flags.\nExample:\n  infer run smollm2-360m \"Why is the sea salty?\"\n");
}

bool looks_like_model(const std::string& word) {
  std::error_code absent;
  return word.find_first_of("/:") != std::string::npos || word.ends_with(".gguf") ||
         std::filesystem::exists(word, absent) ||
         std::ranges::count(hub::catalogue(), word, &hub::CatalogueEntry::name) > 0;
}

UsageError no_such_command(const std::string& word) {
  std::vector<std::string> names = {"help", "--version"};
  for (const Command& command : kCommands) names.emplace_back(command.name);
  return UsageError("there is no command {}; {}", quote(word), suggestion(word, names, "infer --help"));
}

void dispatch(std::vector<std::string> arguments) {
  if (arguments.empty()) throw UsageError("nothing to do; try `infer run MODEL TEXT`, or see `infer --help`");
  if (arguments[0] == "--version") return print("infer " INFER_VERSION "\n");
  if (arguments[0] == "help" && arguments.size() > 1) arguments = {arguments[1], "--help"};
  if (arguments[0] == "--help" || arguments[0] == "-h" || arguments[0] == "help") return print_overview();
  const bool means_version = edit_distance(arguments[0], "--version") <= 2;
  if (find_command(arguments[0]) == nullptr) {
    const bool means_run = arguments[0].starts_with('-') ? !means_version : looks_like_model(arguments[0]);
    if (!means_run) throw no_such_command(arguments[0]);
    arguments.insert(arguments.begin(), "run");
  }

  const Command* command = find_command(arguments[0]);
  Flags flags(command->name, command->summary, std::vector(arguments.begin() + 1, arguments.end()));
  command->run(flags);
}

Progress progress_of_trial() {
  return [bar = std::make_shared<ProgressBar>(ProgressBar::Unit::share)](
             std::string_view what, uint64_t done, uint64_t total) { bar->update(what, done, total); };
}

int fail(std::string_view message, int status) {
  log::write(log::Level::error, message);
  return status;
}

}  // namespace
}  // namespace infer::cli

int main(int count, char** arguments) {
  using namespace infer;
  try {
    serve_gpu_trial({arguments + 1, arguments + count});
    run_gpu_trials_in(this_program(), cli::progress_of_trial);
    install_signal_handlers();
    // All threads read all over the weights, which would otherwise lie behind one node's memory controller.
    if (const uint64_t nodes = usable_numa_nodes(); std::popcount(nodes) > 1) interleave_memory(nodes);
    cli::dispatch({arguments + 1, arguments + count});
    return 0;
  } catch (const cli::ClosedPipe&) {
    return 0;
  } catch (const cli::ExitStatus& status) {
    return status.code;
  } catch (const Interrupted&) {
    return kInterruptedStatus;
  } catch (const UsageError& error) {
    return cli::fail(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return cli::fail("out of memory", 1);
  } catch (const std::exception& error) {
    return cli::fail(error.what(), 1);
  }
}
