// infer tokenize: a text's token ids, and what each stands for.
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/format.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "library/opening.h"
#include "text/tokenizer.h"
#include "tools/commands/commands.h"
#include "tools/flags/model_source.h"
#include "tools/flags/prompt_flags.h"
#include "tools/terminal/console.h"

namespace infer::cli {

void tokenize_command(Flags& flags) {
  std::string name;
  bool no_bos = false;
  bool no_parse_special = false;
  bool only_ids = false;
  bool json = false;
  add_model_flag(flags, name);
  PromptFlags prompt(flags);
  flags.add("--no-bos", no_bos, "Add no BOS or EOS token, even if the model wants one");
  flags.add("--no-parse-special", no_parse_special, "Treat the spellings of control tokens as plain text");
  flags.add("--ids", only_ids, "Print only the ids, as a list");
  flags.add("--json", json, "Print one JSON object with the tokens and pieces");
  if (!flags.parse(R"(infer tokenize -m gpt2 -p "Hello, world")")) return;

  const Tokenizer tokenizer(open_vocabulary(fetch_model(name, {.tokenizer_only = true})));
  const std::string text = prompt.text(read_verbatim);
  const Stopwatch stopwatch;
  const std::vector<Token> tokens = tokenizer.encode(text, {!no_bos, !no_parse_special});
  log::debug("{} tokens at {:.1f} MB/s", tokens.size(), text.size() / stopwatch.seconds() / 1e6);

  if (json) {
    Json pieces = Json::array();
    for (const Token token : tokens) pieces.push_back(tokenizer.piece(token));
    print_json({{"tokens", tokens}, {"pieces", std::move(pieces)}});
  } else if (only_ids) {
    print(str("[{}]\n", join(tokens, ", ")));
  } else {
    std::string lines;
    for (const Token token : tokens) lines += str("{:6} '{}'\n", token, printable(tokenizer.piece(token)));
    print(lines);
  }
}

}  // namespace infer::cli
