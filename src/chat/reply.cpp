#include "chat/reply.h"

#include "base/format.h"
#include "sample/sampler.h"

namespace infer::chat {
namespace {

const Functions& functions_of(const Plan& plan) {
  static const Functions kNone;
  return plan.grammar ? plan.grammar->functions : kNone;
}

}  // namespace

Reply::Reply(std::shared_ptr<const Plan> plan, uint64_t request, size_t choice, std::vector<ChatEvent>& events)
    : plan_(std::move(plan)),
      tokenizer_(plan_->syntax->tokenizer),
      request_(request),
      choice_(choice),
      events_(events),
      decoder_(tokenizer_, {.drop_prefix_space = plan_->starts_message && plan_->format == AnswerFormat::Kind::free}),
      ends_(plan_->spelled_ends),
      parser_(*plan_->syntax, functions_of(*plan_), plan_->opening, plan_->format),
      stops_(plan_->stop),
      lines_(plan_->line_limits),
      usage_{.prompt_tokens = plan_->request.prompt.size()} {}

/// Far apart, since a batch's records and a chat's retries have consecutive seeds.
uint64_t Reply::seed() const { return plan_->request.sampling.seed + (uint64_t{choice_} << 32); }

Request Reply::engine_request() {
  Request request = plan_->request;
  request.sampling.seed = seed();
  request.on_token = [this](Token token, bool is_end) { return take(token, is_end); };
  if (!request.on_logits && !plan_->logprobs && !plan_->scores_prompt) return request;
  request.logits_from = request.on_logits || plan_->scores_prompt ? 0 : request.prompt.size() - 1;
  request.on_logits = [this](size_t position, std::span<const float> logits) {
    logits_ = logits;
    if (const std::vector<Token>& prompt = plan_->request.prompt; plan_->scores_prompt && position + 1 < prompt.size())
      add(PromptToken{scored(prompt[position + 1], false)});
    if (plan_->request.on_logits && !is_stopped()) plan_->request.on_logits(position, logits);
  };
  return request;
}

NewToken Reply::scored(Token token, bool is_end) const {
  NewToken chosen = {token, is_end};
  const double normalizer = log_sum_exp(logits_);
  chosen.logprob = static_cast<float>(logits_[token] - normalizer);
  std::vector<Candidate> best;
  select_largest(logits_, plan_->logprobs.value_or(0), best);
  for (const auto [other, logit] : best) chosen.likeliest.push_back({other, static_cast<float>(logit - normalizer)});
  return chosen;
}

std::string Reply::decoded(Token token) {
  const Syntax& syntax = *plan_->syntax;
  if (plan_->is_parsed)
    return syntax.markers.contains(token) ? decoder_.finish() + token_code(token) : decoder_.push(token);
  // A text that is continued shows the end of any thinking that it has opened, even if that is a control token.
  const bool ends_thinking = plan_->opening.place == Opening::Place::thinking &&
                             syntax.thinking_close[plan_->opening.tags].first_token() == token;
  return ends_thinking ? decoder_.finish().append(tokenizer_.piece(token)) : decoder_.push(token);
}

std::vector<Token> Reply::take(Token token, bool is_end) {
  if (is_stopped()) return {};  // the step had more tokens
  ++usage_.answer_tokens;
  add(plan_->logprobs ? scored(token, is_end) : NewToken{token, is_end});
  if (is_end) return {};
  const bool was_thinking = parser_.thinking().has_value();
  read(ends_.push(decoded(token)));
  const std::optional<size_t> tags = parser_.thinking();
  usage_.thinking_tokens += was_thinking && tags ? 1 : 0;
  if (!tags || !plan_->reasoning_budget) return {};
  if (usage_.thinking_tokens < *plan_->reasoning_budget || decoder_.is_within_character()) return {};
  return plan_->syntax->closing_tokens(*tags, true);
}

void Reply::read(std::string_view text) {
  plan_->is_parsed ? pass_on(parser_.push(text)) : add_text(stops_.push(text));
}

void Reply::add(ChatEvent::What&& what) {
  ChatEvent& event = events_.emplace_back();
  event.request = request_;
  event.choice = choice_;
  event.what = std::move(what);
}

void Reply::add_text(std::string_view text) {
  if (std::string shown = lines_.push(text); !shown.empty()) add(Text{std::move(shown)});
}

/// The same request gives the same ids, and any other turn of its conversation different ones.
std::string Reply::call_id() const {
  const std::span<const Token> prompt = plan_->request.prompt;
  const size_t of_prompt =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(prompt.data()), prompt.size_bytes()});
  return str("call_{:016x}", std::hash<std::string>()(str("{} {} {}", of_prompt, seed(), calls_)));
}

void Reply::pass_on(Parser::Events events) {
  for (ChatEvent::What& event : events) {
    if (stops_.stopped()) return;
    if (const auto* text = std::get_if<Text>(&event)) {
      add_text(stops_.push(text->text));
      continue;
    }
    if (auto* start = std::get_if<CallStart>(&event)) {
      add_text(stops_.finish());
      ++calls_;
      start->id = call_id();
    }
    const bool is_unwanted = calls_ > 1 && !plan_->allows_several_calls && !std::holds_alternative<Thinking>(event);
    if (!is_unwanted) add(std::move(event));
  }
}

void Reply::count_step(double seconds) {
  (first_steps_tokens_ ? usage_.decode_seconds : usage_.prefill_seconds) += seconds;
  if (!first_steps_tokens_ && usage_.answer_tokens > 0) first_steps_tokens_ = usage_.answer_tokens;
}

void Reply::finish(Ending ending, std::string error, bool is_last) {
  std::string rest = ends_.push(decoder_.finish());
  read(rest += ends_.finish());
  if (plan_->is_parsed) pass_on(parser_.finish(ending != Ending::stop && !is_stopped()));
  add_text(stops_.finish());
  if (std::string indent = lines_.finish(); !indent.empty()) add(Text{std::move(indent)});
  if (ending == Ending::length && is_stopped()) ending = Ending::stop;
  if (ending == Ending::stop && calls_ > 0 && !parser_.is_within_value()) ending = Ending::tool_calls;
  usage_.decoded_tokens = usage_.answer_tokens - first_steps_tokens_.value_or(usage_.answer_tokens);
  add(End{ending, usage_, std::move(error), is_last, stops_.found()});
}

}  // namespace infer::chat
