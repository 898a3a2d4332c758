// infer run: streams the answer to one prompt. On a terminal with no prompt, it chats.
#include <nlohmann/json.hpp>

#include "api/openai/response.h"
#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "base/terminal.h"
#include "library/facts.h"
#include "tools/chat/repl.h"
#include "tools/commands/commands.h"
#include "tools/files/image_files.h"
#include "tools/files/npy_file.h"
#include "tools/files/outputs.h"
#include "tools/flags/generator.h"
#include "tools/terminal/answer_view.h"
#include "tools/terminal/console.h"

namespace infer::cli {
namespace {

/// Lines for llama.cpp often spell the whole turn. A message that begins with such a tag may also be meant as text.
void warn_of_spelled_turn(const Model& model, std::string_view message) {
  const std::string_view tag = leading_control_token(model, message);
  if (tag.empty()) return;
  log::warning("{} is sent as plain text inside a message; if the prompt is already in the chat format, add -no-cnv",
               quote(tag));
}

Json described_logprobs(const ChatAnswer& answer, const Model& model) {
  const auto describe = [&](Token token, float logprob) -> Json {
    return {{"id", token}, {"token", model.piece(token)}, {"logprob", logprob}};
  };
  Json all = Json::array();
  for (const NewToken& chosen : answer.tokens) {
    Json& others = all.emplace_back(describe(chosen.token, chosen.logprob))["top_logprobs"] = Json::array();
    for (const auto [token, logprob] : chosen.likeliest) others.push_back(describe(token, logprob));
  }
  return all;
}

Json described_run(const ChatAnswer& answer, const PreparedRequest& prepared, uint64_t seed, double load_seconds) {
  Json result = {{"text", answer.message.text()}};
  if (std::string thinking = answer.message.thinking(); !thinking.empty())
    result["reasoning_content"] = std::move(thinking);
  Json& tokens = result["tokens"] = Json::array();
  for (const NewToken& each : answer.tokens) tokens.push_back(each.token);
  result.update({{"prompt_tokens", prepared.prompt()},
                 {"cached_tokens", answer.end.usage.cached_tokens},
                 {"finish_reason", api::finish_reason(answer.end.ending)},
                 {"seed", seed},
                 {"timings",
                  {{"load_s", load_seconds},
                   {"prefill_tokens_per_s", prefill_rate(answer.end.usage)},
                   {"decode_tokens_per_s", decode_rate(answer.end.usage)}}}});
  return result;
}

}  // namespace

void run_command(Flags& flags) {
  bool json = false;
  bool hides_thinking = false;
  bool converses = false;
  bool is_single_turn = false;
  std::optional<size_t> logprobs;
  std::optional<std::string> logits_path;
  std::vector<std::string> images;
  GenerationFlags generation(flags);
  PromptFlags prompt(flags);
  add_image_flag(flags, images);
  generation.add_raw_flag(flags);
  add_hide_thinking_flag(flags, hides_thinking);
  flags.add("--conversation,-cnv", converses, "");
  flags.hide();
  flags.add("--single-turn,-st", is_single_turn, "");
  flags.hide();
  flags.group("Looking inside");
  flags.add("--json", json, "Print one JSON object with the text, tokens and timings");
  flags.add("--logprobs N", logprobs, "With --json: each token's log-probability, and the N most likely tokens");
  flags.add("--save-logits FILE.npy", logits_path, "Write a float32 row for each position evaluated, prompt first");
  if (!flags.parse(R"(infer run smollm2-360m "Why is the sea salty?")")) return;
  if (logprobs && !json) throw UsageError("--logprobs needs --json");
  if (!images.empty() && generation.is_raw())
    throw UsageError("an image needs the chat template, so it cannot go with --raw");
  // Lines that are written for llama.cpp spell a raw prompt's line ends as \n.
  if (generation.is_raw_as_llama_cpp()) prompt.escape_by_default();
  generation.prepare();
  if (logits_path) {
    if (output_named(*logits_path) == kStdout)
      throw UsageError("stdout takes the answer, so --save-logits needs a file");
    generation.refuse_as_output(*logits_path);
    refuse_same_file(prompt.file().value_or("-"), *logits_path);
    for (const std::string& image : images) refuse_same_file(image, *logits_path);
    refuse_to_replace(*logits_path, kNumpyFile);
  }
  const bool goes_on = converses && !is_single_turn && is_interactive();
  const bool chats = (prompt.is_absent() || goes_on) && !generation.is_raw() && !json && !logits_path;
  if (chats) {
    const ChatStart start = {prompt.first_message(), hides_thinking, images};
    return run_repl(generation, generation.open(prompt), start);
  }
  std::string text = prompt.text(read_prose);

  const Stopwatch loading;
  Generator generator = generation.open(prompt);
  const double load_seconds = loading.seconds();
  ChatRequest& request = generator.request;
  request.logprobs = logprobs;
  if (generator.uses_template || !images.empty()) {
    if (prompt.ends_with_file()) text.resize(as_message(text).size());
    if (text.empty() && images.empty()) throw UsageError("the prompt is empty");
    warn_of_spelled_turn(generator.model, text);
    ChatMessage& message = request.messages.emplace_back();
    for (const std::string& path : images) message.parts.emplace_back(read_image(path, generator.model));
    message.parts.emplace_back(Text{text});
  } else {
    request.prompt = generator.model.tokenize(text);
    request.splits_prompts_thinking = hides_thinking;
  }
  std::optional<DeferredInterrupt> deferred;
  std::optional<NpyFile> logits_file;
  if (logits_path) {
    deferred.emplace();
    logits_file.emplace(*logits_path, generator.model.vocabulary_size());
    request.on_logits = [&](size_t /*position*/, std::span<const float> logits) { logits_file->add_row(logits); };
  }

  const PreparedRequest prepared = generator.chat.prepare(request);
  const ChatAnswer answer =
      json ? generator.chat.answer(prepared, {}, interrupt_flag())
           : AnswerView({.hides_thinking = hides_thinking}).answer(generator.chat, prepared, *interrupt_flag());
  if (answer.end.ending == Ending::cancelled) throw Interrupted();
  if (logits_file) logits_file->commit();
  if (json) {
    Json result = described_run(answer, prepared, request.sampling.seed, load_seconds);
    if (hides_thinking) result.erase("reasoning_content");
    if (logprobs) result["logprobs"] = described_logprobs(answer, generator.model);
    print_json(result);
  }
  warn_if_cut_off(answer.end, request.max_tokens, "-n");
  const size_t cached = answer.end.usage.cached_tokens;
  log::info("prompt: {}{} at {:.1f}/s; answer: {}; seed {}", count_of(prepared.prompt().size(), "token"),
            cached > 0 ? str(", {} from the disk cache and the rest", cached) : "", prefill_rate(answer.end.usage),
            answer_summary(answer.end.usage), request.sampling.seed);
}

}  // namespace infer::cli
