#include "api/openai/response.h"

#include <nlohmann/json.hpp>

#include "api/openai/openai.h"
#include "base/format.h"
#include "base/overloaded.h"
#include "base/utf8.h"

namespace infer::api {
namespace {

Json described(Token token, float logprob, const Model& model) {
  const std::string_view piece = model.piece(token);
  return {{"token", piece}, {"logprob", logprob}, {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
}

size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

/// What the tokenizer has added to the text, such as BOS or a space, takes no room.
std::vector<size_t> offsets_in(std::string_view text, std::span<const Token> tokens, const Model& model) {
  std::vector<size_t> offsets = {0};
  const size_t length = characters_in(text);
  for (const Token token : tokens) {
    std::string_view piece = model.piece(token);
    if (!text.starts_with(piece) && piece.starts_with(' ')) piece.remove_prefix(1);
    if (!text.starts_with(piece) && offsets.size() == 1) piece = "";
    text.remove_prefix(std::min(piece.size(), text.size()));
    offsets.push_back(std::min(offsets.back() + characters_in(piece), length));
  }
  offsets.back() = length;
  return offsets;
}

}  // namespace

std::string_view finish_reason(Ending ending) {
  return ending == Ending::stop ? "stop" : ending == Ending::tool_calls ? "tool_calls" : "length";
}

Json logprob_entry(const NewToken& token, const Model& model) {
  Json entry = described(token.token, token.logprob, model);
  Json& others = entry["top_logprobs"] = Json::array();
  for (const auto [other, logprob] : token.likeliest) others.push_back(described(other, logprob, model));
  return entry;
}

CompletionWriter::CompletionWriter(Model model, ResponseOptions options, Envelope envelope,
                                   std::span<const PreparedRequest> requests)
    : model_(std::move(model)),
      options_(std::move(options)),
      envelope_(std::move(envelope)),
      warnings_(requests[0].warnings()),
      choices_of_prompt_(requests[0].choices()) {
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::vector<Token>& prompt = requests[i].prompt();
    usage_.prompt_tokens += prompt.size();
    Choice choice;
    if (!options_.echoes.empty() && options_.has_logprobs && !prompt.empty()) {
      choice.tokens.push_back({prompt[0]});
      choice.offset = echo_offsets_.emplace_back(offsets_in(options_.echoes[i], prompt, model_)).back();
    }
    choices_.insert(choices_.end(), choices_of_prompt_, choice);
  }
}

/// Writes the tags around thinking that stays in the content.
void CompletionWriter::add_inline(Choice& choice, const ChatEvent::What& what) const {
  if (!options_.keeps_thinking_in_content || std::holds_alternative<NewToken>(what) ||
      std::holds_alternative<PromptToken>(what))
    return;
  if (const auto* end = std::get_if<End>(&what); end != nullptr && end->ending == Ending::length) return;
  const bool is_thinking = std::holds_alternative<Thinking>(what);
  if (std::exchange(choice.has_open_thinking, is_thinking) != is_thinking)
    choice.text += is_thinking ? "<think>\n" : "\n</think>\n\n";
}

void CompletionWriter::add(const ChatEvent& event) {
  Choice& choice = choices_[event.choice];
  add_inline(choice, event.what);
  std::visit(Overloaded{[&](const Thinking& piece) {
                          (choice.has_open_thinking ? choice.text : choice.thinking) += piece.text;
                        },
                        [&](const Text& piece) { choice.text += piece.text; },
                        [&](const CallStart& start) {
                          choice.calls.push_back({choice.call_count++, {start.id, start.name}});
                        },
                        [&](const CallArguments& piece) {
                          if (choice.calls.empty()) choice.calls.push_back({choice.call_count - 1});
                          choice.calls.back().piece.arguments += piece.text;
                        },
                        [&](const NewToken& token) {
                          if (options_.has_logprobs && !token.is_end) choice.tokens.push_back(token);
                        },
                        [&](const PromptToken& token) { choice.tokens.push_back(token.scored); },
                        [&](const End& end) {
                          choice.ending = end.ending;
                          usage_.answer_tokens += end.usage.answer_tokens;
                          if (event.choice % choices_of_prompt_ == 0) usage_.cached_tokens += end.usage.cached_tokens;
                          is_finished_ = end.is_last;
                        }},
             event.what);
}

Json CompletionWriter::message_of(const Choice& choice, bool is_delta) {
  Json message = Json::object();
  if (!choice.has_begun) message["role"] = "assistant";
  if (!choice.has_begun || !choice.text.empty())
    message["content"] = choice.text.empty() && !choice.calls.empty() ? Json() : Json(choice.text);
  if (!choice.thinking.empty()) message["reasoning_content"] = choice.thinking;
  for (const auto& [index, piece] : choice.calls) {
    Json& call = message["tool_calls"].emplace_back(Json::object());
    if (is_delta) call["index"] = index;
    if (!piece.name.empty())
      call.update({{"id", piece.id}, {"type", "function"}, {"function", {{"name", piece.name}}}});
    call["function"]["arguments"] = piece.arguments;
  }
  return message;
}

Json CompletionWriter::logprobs_of(size_t index) {
  if (!options_.has_logprobs) return nullptr;
  Choice& choice = choices_[index];
  Json content = Json::array();
  if (options_.is_chat) {
    for (const NewToken& token : choice.tokens) content.push_back(logprob_entry(token, model_));
    return {{"content", std::move(content)}};
  }
  const std::span<const size_t> echoed =
      echo_offsets_.empty() ? std::span<const size_t>() : echo_offsets_[index / choices_of_prompt_];
  Json lists = {{"tokens", content}, {"token_logprobs", content}, {"top_logprobs", content}, {"text_offset", content}};
  for (const NewToken& chosen : choice.tokens) {
    const size_t position = choice.scored++;
    const bool is_prompts = position + 1 < echoed.size();
    const bool is_first = is_prompts && position == 0;  // which nothing has predicted
    const std::string_view piece = model_.piece(chosen.token);
    lists["tokens"].push_back(piece);
    lists["token_logprobs"].push_back(is_first ? Json() : Json(chosen.logprob));
    Json& others = lists["top_logprobs"].emplace_back(is_first ? Json() : Json::object());
    for (const auto [token, logprob] : chosen.likeliest) others.emplace(utf8::repaired(model_.piece(token)), logprob);
    lists["text_offset"].push_back(is_prompts ? echoed[position] : choice.offset);
    if (!is_prompts) choice.offset += characters_in(piece);
  }
  return lists;
}

Json CompletionWriter::take_choice(size_t index, bool is_delta) {
  Choice& choice = choices_[index];
  if (!choice.has_begun && !options_.echoes.empty()) choice.text.insert(0, options_.echoes[index / choices_of_prompt_]);
  Json written = {{"index", index}};
  options_.is_chat ? written[is_delta ? "delta" : "message"] = message_of(choice, is_delta)
                   : written["text"] = choice.text;
  written["logprobs"] = logprobs_of(index);
  // In a stream the finish has a chunk of its own, as clients expect.
  const bool ends = choice.ending && !(is_delta && choice.has_news());
  written["finish_reason"] = ends ? Json(finish_reason(*std::exchange(choice.ending, std::nullopt))) : Json();
  choice.has_begun = true;
  choice.thinking.clear();
  choice.text.clear();
  choice.calls.clear();
  choice.tokens.clear();
  return written;
}

Json CompletionWriter::around(Json choices, bool is_chunk) {
  const char* chat_kind = is_chunk ? "chat.completion.chunk" : "chat.completion";
  Json completion = {{"id", str("{}-{}", options_.is_chat ? "chatcmpl" : "cmpl", envelope_.id)},
                     {"object", options_.is_chat ? chat_kind : "text_completion"},
                     {"created", envelope_.created},
                     {"model", envelope_.model},
                     {"choices", std::move(choices)}};
  if (!warnings_.empty()) completion["warnings"] = std::exchange(warnings_, {});
  return completion;
}

Json CompletionWriter::plain_usage() const {
  return {{"prompt_tokens", usage_.prompt_tokens},
          {"completion_tokens", usage_.answer_tokens},
          {"total_tokens", usage_.prompt_tokens + usage_.answer_tokens}};
}

Json CompletionWriter::detailed_usage() const {
  Json usage = plain_usage();
  usage["prompt_tokens_details"] = {{"cached_tokens", usage_.cached_tokens}};
  return usage;
}

std::string CompletionWriter::take_stream() {
  std::string events;
  for (size_t index = 0; index < choices_.size(); ++index) {
    while (choices_[index].has_news() || choices_[index].ending)
      events += data_event(around(Json::array({take_choice(index, true)}), true));
  }
  if (!is_finished_) return events;
  if (options_.streams_usage) {
    Json last = around(Json::array(), true);
    last["usage"] = detailed_usage();
    events += data_event(last);
  }
  return events + "data: [DONE]\n\n";
}

std::string CompletionWriter::failure(const Refusal& refusal) { return data_event(openai::error(refusal)); }

Json CompletionWriter::whole() {
  Json completion = plain();
  completion.update({{"usage", detailed_usage()}, {"seed", envelope_.seed}});
  return completion;
}

Json CompletionWriter::plain() {
  Json choices = Json::array();
  for (size_t index = 0; index < choices_.size(); ++index) choices.push_back(take_choice(index, false));
  Json completion = around(std::move(choices), false);
  completion["usage"] = plain_usage();
  return completion;
}

}  // namespace infer::api
