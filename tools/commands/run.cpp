// infer run: streams the answer to one prompt. On a terminal with no prompt, it chats.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "engine/loading.h"
#include "text/thinking.h"
#include "tools/answering.h"
#include "tools/chat/session.h"
#include "tools/chat/terminal.h"
#include "tools/commands/commands.h"
#include "tools/files/npy_file.h"
#include "tools/files/outputs.h"
#include "tools/flags/generator.h"
#include "tools/flags/prompt_flags.h"
#include "tools/logprobs.h"
#include "tools/terminal/console.h"
#include "tools/terminal/signals.h"

namespace infer::cli {
namespace {

/// Looks at the logits for --save-logits and --logprobs.
class LogitsWatcher {
 public:
  explicit LogitsWatcher(Flags& flags) {
    flags.add("--logprobs N", alternatives_, "With --json: each token's log-probability, and the N most likely tokens");
    flags.add("--save-logits FILE.npy", path_, "Write a float32 row for each position evaluated, prompt first");
  }

  bool wants_logprobs() const { return alternatives_.has_value(); }
  const std::optional<std::string>& path() const { return path_; }
  const Json& logprobs() const { return logprobs_; }

  void watch(const Model& model, Request& request) {
    if (!path_ && !alternatives_) return;
    if (path_) {
      deferred_.emplace();
      file_.emplace(*path_, model.vocabulary_size());
    }
    if (alternatives_) recorder_.emplace(*alternatives_);
    request.logits_from = path_ ? 0 : request.prompt.size() - 1;
    request.on_logits = [this, last_of_prompt = request.prompt.size() - 1](size_t position,
                                                                           std::span<const float> logits) {
      if (file_) file_->add_row(logits);
      if (alternatives_ && position >= last_of_prompt) recorder_->add_logits(logits);
    };
  }

  void note_choice(const Model& model, Token token) {
    if (!alternatives_) return;
    const auto describe = [&](const Candidate& each) -> Json {
      return {{"id", each.token}, {"token", model.piece(each.token)}, {"logprob", each.logit}};
    };
    const auto [chosen, likeliest] = recorder_->take(token);
    Json& others = logprobs_.emplace_back(describe(chosen))["top_logprobs"] = Json::array();
    for (const Candidate& other : likeliest) others.push_back(describe(other));
  }

  void finish() {
    if (file_) file_->commit();
  }

 private:
  std::optional<size_t> alternatives_;
  std::optional<std::string> path_;
  std::optional<DeferredInterrupt> deferred_;
  std::optional<NpyFile> file_;
  std::optional<LogprobRecorder> recorder_;
  Json logprobs_ = Json::array();
};

/// Lines for llama.cpp often spell the whole turn. A message that begins with such a tag may also be meant as text.
void warn_of_spelled_turn(const Tokenizer& tokenizer, std::string_view message) {
  constexpr size_t kLongestTag = 64;
  const std::vector<Token> start = tokenizer.encode(message.substr(0, kLongestTag), {.add_special = false});
  if (start.empty() || !tokenizer.is_control(start.front())) return;
  log::warning("{} is sent as plain text inside a message; if the prompt is already in the chat format, add -no-cnv",
               quote(tokenizer.piece(start.front())));
}

}  // namespace

void run_command(Flags& flags) {
  bool json = false;
  bool hides_thinking = false;
  bool converses = false;
  bool is_single_turn = false;
  GenerationFlags generation(flags);
  PromptFlags prompt(flags);
  generation.add_raw_flag(flags);
  add_hide_thinking_flag(flags, hides_thinking);
  flags.add("--conversation,-cnv", converses, "");
  flags.hide();
  flags.add("--single-turn,-st", is_single_turn, "");
  flags.hide();
  flags.group("Looking inside");
  flags.add("--json", json, "Print one JSON object with the text, tokens and timings");
  LogitsWatcher watcher(flags);
  if (!flags.parse(R"(infer run smollm2-360m "Why is the sea salty?")")) return;
  if (watcher.wants_logprobs() && !json) throw UsageError("--logprobs needs --json");
  // Lines that are written for llama.cpp spell a raw prompt's line ends as \n.
  if (generation.is_raw_as_llama_cpp()) prompt.escape_by_default();
  generation.prepare();
  if (const std::optional<std::string>& output = watcher.path()) {
    if (output_named(*output) == kStdout) throw UsageError("stdout takes the answer, so --save-logits needs a file");
    generation.refuse_as_output(*output);
    refuse_same_file(prompt.file().value_or("-"), *output);
    refuse_to_replace(*output, kNumpyFile);
  }
  const bool goes_on = converses && !is_single_turn && is_interactive();
  const bool chats = (prompt.is_absent() || goes_on) && !generation.is_raw() && !json && !watcher.path();
  if (chats) {
    const ChatStart start = {prompt.first_message(), hides_thinking};
    Generator generator = generation.open(prompt);
    return chat(generator, start);
  }
  std::string text = prompt.text(read_prose);

  const Stopwatch loading;
  Generator generator = generation.open(prompt);
  const double load_seconds = loading.seconds();
  const Model& model = generator.model;
  Request& request = generator.request;
  if (generator.uses_template) {
    if (prompt.ends_with_file()) text.resize(as_message(text).size());
    if (text.empty()) throw UsageError("the prompt is empty");
    warn_of_spelled_turn(internals(model)->tokenizer, text);
    request.prompt = generator.chat_prompt(Json::array({{{"role", "user"}, {"content", text}}}));
  } else {
    request.prompt = model.tokenize(text);
  }
  watcher.watch(model, request);

  std::string answer;
  std::vector<Token> tokens;
  Outcome outcome;
  bool is_mid_line = false;
  const auto show = [&](const std::string& piece) {
    answer += piece;
    if (json || piece.empty()) return;
    print(piece);
    is_mid_line = !piece.ends_with('\n');
  };
  ThinkingSplitter splitter(opening_of(internals(model)->tokenizer, request.prompt, generator.uses_template),
                            request.constraint.has_value());
  try {
    outcome = answer_alone(generator.engine, request, *interrupt_flag(), [&](const Update& update) {
      if (update.token) watcher.note_choice(model, tokens.emplace_back(*update.token));
      show(hides_thinking ? splitter.push(update.text).answer : update.text);
    });
    if (hides_thinking) show(splitter.finish().answer);
  } catch (const Error&) {
    if (is_mid_line) print("\n");  // so that the error has a line of its own
    throw;
  }
  if (!outcome.finish) throw Interrupted();
  watcher.finish();

  const Effort& effort = outcome.effort;
  if (json) {
    Json result = {{"text", answer},
                   {"tokens", tokens},
                   {"prompt_tokens", request.prompt},
                   {"finish_reason", name_of(*outcome.finish)},
                   {"seed", request.sampling.seed},
                   {"timings",
                    {{"load_s", load_seconds},
                     {"prefill_tokens_per_s", effort.prefill_rate()},
                     {"decode_tokens_per_s", effort.decode_rate()}}}};
    if (watcher.wants_logprobs()) result["logprobs"] = watcher.logprobs();
    print_json(result);
  } else if (is_mid_line) {
    print("\n");
  }
  warn_if_cut_off(outcome, request, "-n");
  log::info("prompt: {} at {:.1f}/s; answer: {}; seed {}", count_of(request.prompt.size(), "token"),
            effort.prefill_rate(), effort.answer_summary(), request.sampling.seed);
}

}  // namespace infer::cli
