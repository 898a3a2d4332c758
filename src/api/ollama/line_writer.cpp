#include "api/ollama/line_writer.h"

#include <nlohmann/json.hpp>

#include <ctime>

#include "api/ollama/ollama.h"
#include "api/openai/response.h"

namespace infer::api::ollama {
namespace {

Json line_with(const std::string& model, bool is_chat, const std::string& text) {
  Json line = {{"model", model}, {"created_at", timestamp(std::time(nullptr))}};
  is_chat ? line["message"] = {{"role", "assistant"}, {"content", text}} : line["response"] = text;
  return line;
}

/// Never zero, since clients divide by it.
int64_t nanoseconds(double seconds) { return std::max<int64_t>(1, static_cast<int64_t>(seconds * 1e9)); }

}  // namespace

Json acknowledgement(const std::string& model, bool is_chat, bool has_unloaded) {
  Json line = line_with(model, is_chat, "");
  line.update({{"done", true}, {"done_reason", has_unloaded ? "unload" : "load"}});
  return line;
}

void LineWriter::add(const ChatEvent& event) {
  if (const auto* token = std::get_if<NewToken>(&event.what);
      token != nullptr && options_.has_logprobs && !token->is_end)
    tokens_.push_back(*token);
  PartWriter::add(event);
}

void LineWriter::extend_part(const Part& part, const std::string& piece) {
  if (part.kind != Part::Kind::call) (part.kind == Part::Kind::text ? text_ : thinking_) += piece;
}

/// A call that was cut off is left out, since clients run whatever they are given.
void LineWriter::end_part(const Part& part) {
  if (part.kind == Part::Kind::call && Json::accept(part.text)) calls_.push_back(part);
}

Json LineWriter::take_line(bool is_last) {
  Json line = line_with(name_, options_.is_chat, std::exchange(text_, {}));
  if (!thinking_.empty()) (options_.is_chat ? line["message"] : line)["thinking"] = std::exchange(thinking_, {});
  for (const Part& part : std::exchange(calls_, {})) {
    const Json function = {{"index", sent_calls_++}, {"name", part.call.name}, {"arguments", arguments_of(part)}};
    line["message"]["tool_calls"].push_back({{"id", part.call.id}, {"function", function}});
  }
  for (const NewToken& token : std::exchange(tokens_, {})) line["logprobs"].push_back(logprob_entry(token, model_));
  line["done"] = is_last;
  if (!is_last) return line;
  const ChatUsage& usage = ending()->usage;
  line.update(
      {{"done_reason", ending()->ending == Ending::length ? "length" : "stop"},
       {"total_duration", nanoseconds(stopwatch_.seconds())},
       {"load_duration", 0},
       {"prompt_eval_count", usage.prompt_tokens},
       {"prompt_eval_cached_count", usage.cached_tokens},
       {"prompt_eval_duration", nanoseconds(usage.prefill_seconds)},
       {"eval_count", usage.answer_tokens},
       {"eval_duration", nanoseconds(usage.decoded_tokens > 0 ? usage.decode_seconds : usage.prefill_seconds)}});
  return line;
}

std::string LineWriter::take_stream() {
  const bool has_news = !text_.empty() || !thinking_.empty() || !calls_.empty() || !tokens_.empty();
  std::string lines = has_news ? keep_alive() : "";
  return ending() ? lines + dump_json(take_line(true)) + "\n" : lines;
}

/// Clients parse every line, so it is a piece with no text.
std::string LineWriter::keep_alive() { return dump_json(take_line(false)) + "\n"; }

std::string LineWriter::failure(const Refusal& refusal) { return dump_json(error(refusal)) + "\n"; }

Json LineWriter::whole() { return take_line(true); }

}  // namespace infer::api::ollama
