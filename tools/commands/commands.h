// The commands. Each declares its flags, parses them, and does its work or throws.
#pragma once

#include <array>

#include "tools/flags/flags.h"

namespace infer::cli {

void batch_command(Flags& flags);
void bench_command(Flags& flags);
void cache_command(Flags& flags);
void chat_command(Flags& flags);
void convert_command(Flags& flags);
void devices_command(Flags& flags);
void embed_command(Flags& flags);
void selftest_command(Flags& flags);
void imatrix_command(Flags& flags);
void inspect_command(Flags& flags);
void launch_command(Flags& flags);
void list_command(Flags& flags);
void perplexity_command(Flags& flags);
void ps_command(Flags& flags);
void pull_command(Flags& flags);
void quantize_command(Flags& flags);
void rerank_command(Flags& flags);
void rm_command(Flags& flags);
void run_command(Flags& flags);
void serve_command(Flags& flags);
void template_command(Flags& flags);
void tokenize_command(Flags& flags);

/// Ends the program without a word, with the status of another one that it has run.
struct ExitStatus {
  int code;
};

struct Command {
  std::string_view name;
  void (*run)(Flags& flags);
  std::string_view summary;
  std::string_view other_name;  ///< Ollama's, if it differs
};

inline constexpr std::array kCommands = {
    Command{"run", run_command, "Answer a prompt; the word `run` may be left out"},
    Command{"chat", chat_command, "Talk with a model; also `infer run MODEL` on a terminal"},
    Command{"batch", batch_command, "Answer a file of prompts, resuming where it stopped"},
    Command{"embed", embed_command, "Write a vector for each text, resuming where it stopped"},
    Command{"rerank", rerank_command, "Order documents by their relevance to a query"},
    Command{"serve", serve_command, "Answer over HTTP: a chat page, and OpenAI's, Anthropic's and Ollama's APIs"},
    Command{"launch", launch_command, "Run a coding agent on a local model"},
    Command{"ps", ps_command, "Show the models that a server has loaded"},
    Command{"pull", pull_command, "Download a model"},
    Command{"list", list_command, "Show the models on this machine, and the short names; also `ls`", "ls"},
    Command{"rm", rm_command, "Remove downloaded models"},
    Command{"cache", cache_command, "Show or clear the cached prompts and repacked models on disk"},
    Command{"inspect", inspect_command, "Describe a model; also `show`", "show"},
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

/// By either name. Null if there is none.
inline const Command* find_command(std::string_view name) {
  for (const Command& command : kCommands) {
    if (!name.empty() && (name == command.name || name == command.other_name)) return &command;
  }
  return nullptr;
}

}  // namespace infer::cli
