#include "chat/renderer.h"

#include "base/error.h"
#include "base/strings.h"
#include "chat/derive.h"
#include "chat/history.h"
#include "chat/pictures.h"
#include "chat/turns.h"

namespace infer::chat {

Renderer::Renderer(const std::string& source, Json variables, const Tokenizer& tokenizer, std::string_view image_marker)
    : template_(source),
      variables_(std::move(variables)),
      efforts_(template_, variables_),
      habits_(Prober(template_, efforts_.fitted(variables_))),
      syntax_(completed(derive_dialect(Prober(template_, efforts_.fitted(variables_)), habits_, tokenizer),
                        {source, tokenizer}),
              tokenizer) {
  if (image_marker.empty()) return;
  const Json parts = {{{"type", "image"}}, {{"type", "text"}, {"text", probe::kUser}}};
  const std::string text =
      Prober(template_, efforts_.fitted(variables_)).render({Json{{"role", "user"}, {"content", parts}}}, {});
  writes_images_ = contains(text, image_marker) && contains(text, probe::kUser);
}

MarkedText Renderer::render(const ChatRequest& request, std::vector<ChatMessage> messages, Json variables,
                            bool is_continued, Pictures* pictures) const {
  variables = efforts_.fitted(std::move(variables));
  Placeholders placeholders;
  if (is_continued) last_text(messages.back()) += placeholders.end();
  std::exception_ptr refusal;  // the first, which is about the conversation as it was given
  for (const Fitting fitting : {Fitting::none, Fitting::turns, Fitting::turns_and_tools}) {
    if (fitting == Fitting::turns_and_tools && request.tools.empty()) break;
    try {
      HistoryWriter{habits_, syntax_.dialect, placeholders, fitting, pictures, writes_images_}.write(
          messages, request.tools, variables);
      const MarkedText rendered = template_.render_leniently(variables, request.clock);
      if (is_continued && !contains(rendered.text, placeholders.end()))
        throw Error("the chat template does not write the last message, so that cannot be continued");
      return placeholders.expanded(rendered);
    } catch (const Error&) {
      if (!refusal) refusal = std::current_exception();
    }
  }
  std::rethrow_exception(refusal);
}

void Renderer::find_open_thinking(ChatMessage& message) const {
  const std::string text = message.text();
  for (const Dialect::ThinkingTags& tags : syntax_.dialect.thinking) {
    if (!trimmed(text).starts_with(trimmed(tags.open)) || contains(text, trimmed(tags.close))) continue;
    std::string_view thought = after(text, trimmed(tags.open));
    thought.remove_prefix(std::min(thought.find_first_not_of(kBlanks), thought.size()));
    message.parts = {Thinking{std::string(thought)}};
    return;
  }
}

std::vector<Token> Renderer::encode(const MarkedText& text, Pictures* pictures) const {
  const Tokenizer& tokenizer = syntax_.tokenizer;
  std::vector<Token> tokens = pictures != nullptr
                                  ? pictures->encode(text)
                                  : tokenizer.encode(text.text, {.add_special = false, .literal = text.literal});
  if (tokenizer.adds_bos() && (tokens.empty() || tokens.front() != tokenizer.bos())) {
    tokens.insert(tokens.begin(), *tokenizer.bos());
    if (pictures != nullptr) pictures->shift(1);
  }
  return tokens;
}

Prompt Renderer::with_thinking_of(const ChatMessage& begun, MarkedText text, Opening opening,
                                  Pictures* pictures) const {
  const auto add_literal = [&](const std::string& own) {
    text.literal.push_back({text.text.size(), text.text.size() + own.size()});
    text.text += own;
  };
  const Dialect& dialect = syntax_.dialect;
  if (opening.place != Opening::Place::thinking) text.text += dialect.thinking[0].open;
  add_literal(begun.thinking());
  if (begun.text().empty())
    return {encode(text, pictures), {Opening::Place::thinking, opening.tags, !begun.thinking().empty()}, false};
  text.text += dialect.thinking[opening.tags].close + (dialect.needs_text_open ? dialect.text_open[0] : "");
  add_literal(begun.text());
  return {encode(text, pictures), {Opening::Place::text}, false};
}

Prompt Renderer::prompt(const ChatRequest& request, std::vector<ChatMessage> messages, Pictures* pictures) const {
  constexpr size_t kMostVariables = 256;
  Json variables = request.variables.empty() ? Json::object() : parse_json(request.variables, "the template variables");
  if (!variables.is_object()) throw UsageError("the template variables should be a JSON object");
  if (variables.size() > kMostVariables) throw UsageError("chat_template_kwargs has over {} keys", kMostVariables);
  if (request.thinks || request.reasoning_budget == 0U) variables[kThinkingSwitch] = request.thinks.value_or(false);
  for (const auto& [name, value] : variables_.items()) variables.emplace(name, Json(value));

  const bool is_answer =
      !messages.empty() && messages.back().role == Role::assistant && messages.back().calls().empty();
  const bool is_continued = !messages.empty() && request.continues.value_or(is_answer);
  if (is_continued && is_answer) find_open_thinking(messages.back());
  const auto is_thinking = [](const MessagePart& part) { return std::holds_alternative<Thinking>(part); };
  const bool is_blank = is_continued && is_answer && messages.back().text().empty();
  // Few templates write the thinking of a last message, and fewer can leave it open, so we write such a message.
  const bool has_thought = is_continued && is_answer && std::ranges::any_of(messages.back().parts, is_thinking) &&
                           (is_blank || !syntax_.dialect.thinking[0].is_assumed);
  if (is_continued && !is_blank && !has_thought) {
    variables["add_generation_prompt"] = false;
    return {encode(render(request, std::move(messages), std::move(variables), true, pictures), pictures),
            {Opening::Place::text},
            false};
  }
  ChatMessage begun;
  if (is_continued) {
    if (has_thought) variables[kThinkingSwitch] = true;
    variables["add_generation_prompt"] = true;
    begun = std::move(messages.back());
    messages.pop_back();
  }

  const bool forbids_thinking = variables.value(kThinkingSwitch, Json()) == false;
  MarkedText text = render(request, std::move(messages), std::move(variables), false, pictures);
  Prompt prompt = {encode(text, pictures)};
  prompt.opening = syntax_.opening_of(prompt.tokens, true);
  if (has_thought) return with_thinking_of(begun, std::move(text), prompt.opening, pictures);
  if (prompt.opening.place == Opening::Place::thinking && (forbids_thinking || request.reasoning_budget == 0U)) {
    for (const Token token : syntax_.closing_tokens(prompt.opening.tags, false)) prompt.tokens.push_back(token);
    prompt.opening = {Opening::Place::answer};
  }
  return prompt;
}

}  // namespace infer::chat
