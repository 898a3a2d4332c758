// infer run: streams the answer to one prompt. On a terminal with no prompt, it chats.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "tools/chat/session.h"
#include "tools/commands/commands.h"
#include "tools/console.h"
#include "tools/generator.h"
#include "tools/logprobs.h"
#include "tools/npy_file.h"
#include "tools/prompt_flags.h"
#include "tools/signals.h"

namespace infer::cli {
namespace {

struct Answer {
  std::string text;
  std::vector<Token> tokens;
  Finish finish = Finish::length;
  double prefill_seconds = 0;
  double decode_seconds = 0;  ///< for all tokens but the first
};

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

Answer generate(Engine& engine, const std::function<void(const Update&)>& on_update) {
  Answer answer;
  while (!engine.idle()) {
    check_interrupt();
    const Stopwatch stopwatch;
    const std::span<const Update> updates = engine.step();
    (answer.tokens.empty() ? answer.prefill_seconds : answer.decode_seconds) += stopwatch.seconds();
    for (const Update& update : updates) {
      if (!update.error.empty()) throw Error("{}", update.error);
      answer.text += update.text;
      if (update.token) answer.tokens.push_back(*update.token);
      answer.finish = update.finish.value_or(answer.finish);
      on_update(update);
    }
  }
  return answer;
}

}  // namespace

void run_command(Flags& flags) {
  bool json = false;
  GenerationFlags generation(flags);
  PromptFlags prompt(flags);
  generation.add_raw_flag(flags);
  flags.group("Looking inside");
  flags.add("--json", json, "Print one JSON object with the text, tokens and timings");
  LogitsWatcher watcher(flags);
  if (!flags.parse(R"(infer -m smollm2-360m -p "Why is the sea salty?")")) return;
  if (watcher.wants_logprobs() && !json) throw UsageError("--logprobs needs --json");
  generation.prepare();
  if (const std::optional<std::string>& output = watcher.path()) {
    generation.refuse_as_output(*output);
    refuse_same_file(prompt.file().value_or("-"), *output);
  }
  const bool chats = prompt.is_absent() && !generation.is_raw() && !json && !watcher.path();
  std::string text = chats ? "" : prompt.text(read_prose);

  const Stopwatch loading;
  Generator generator = generation.open();
  const double load_seconds = loading.seconds();
  const Model& model = generator.model;
  Request& request = generator.request;
  if (generator.system) generator.system = prompt.escaped(*generator.system);
  for (std::string& stop : request.stop) stop = prompt.escaped(stop);
  if (chats) return chat(generator);

  if (generator.uses_template) {
    if (prompt.ends_with_file()) text.resize(as_message(text).size());
    if (text.empty()) throw UsageError("the prompt is empty");
    request.prompt = generator.chat_prompt(Json::array({{{"role", "user"}, {"content", text}}}));
  } else {
    request.prompt = model.tokenize(text);
  }
  watcher.watch(model, request);
  generator.engine.submit(request);

  Answer answer;
  bool is_mid_line = false;
  try {
    answer = generate(generator.engine, [&](const Update& update) {
      if (update.token) watcher.note_choice(model, *update.token);
      if (json || update.text.empty()) return;
      print(update.text);
      is_mid_line = !update.text.ends_with('\n');
    });
  } catch (const Error&) {
    if (is_mid_line) print("\n");  // so that the error has a line of its own
    throw;
  }
  watcher.finish();

  const double prefill_rate = request.prompt.size() / answer.prefill_seconds;
  const double decode_rate = answer.tokens.size() > 1 ? (answer.tokens.size() - 1) / answer.decode_seconds : 0;
  if (json) {
    Json result = {
        {"text", answer.text},
        {"tokens", answer.tokens},
        {"prompt_tokens", request.prompt},
        {"finish_reason", name_of(answer.finish)},
        {"seed", request.sampling.seed},
        {"timings",
         {{"load_s", load_seconds}, {"prefill_tokens_per_s", prefill_rate}, {"decode_tokens_per_s", decode_rate}}}};
    if (watcher.wants_logprobs()) result["logprobs"] = watcher.logprobs();
    print_json(result);
  } else if (is_mid_line) {
    print("\n");
  }
  if (answer.finish == Finish::length && request.max_tokens != 0) {
    log::warning("the answer was cut off at {} tokens, because {}", answer.tokens.size(),
                 answer.tokens.size() == request.max_tokens ? "-n says so" : "the context is full");
  }
  log::info("prompt: {} tokens at {:.1f}/s; answer: {} tokens at {:.1f}/s; seed {}", request.prompt.size(),
            prefill_rate, answer.tokens.size(), decode_rate, request.sampling.seed);
}

}  // namespace infer::cli
