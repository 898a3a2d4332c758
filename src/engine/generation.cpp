#include "engine/generation.h"

#include <algorithm>

#include "base/error.h"
#include "engine/constraint.h"
#include "engine/prompt_images.h"

namespace infer {
namespace {

std::vector<Token> checked_prompt(const Request& request, const Tokenizer& tokenizer) {
  if (request.prompt.empty()) throw UsageError("the prompt is empty");
  for (const Token token : request.prompt) check_token(token, tokenizer, "prompt");
  return request.prompt;
}

size_t first_reported(const Request& request) {
  return std::max(request.logits_from, request.images.empty() ? 0 : request.images.back()->positions.back() + 1);
}

}  // namespace

Generation::Generation(uint64_t id, Request request, const Tokenizer& tokenizer, size_t context_size)
    : id_(id),
      request_(std::move(request)),
      tokenizer_(tokenizer),
      tokens_(checked_prompt(request_, tokenizer)),
      longest_(std::min(context_size, tokens_.size() + std::min(request_.max_tokens, context_size))),
      next_output_(std::min(tokens_.size() - 1, request_.on_logits ? first_reported(request_) : SIZE_MAX)),
      sampler_(checked_settings(request_.sampling, tokenizer)),
      decoder_(tokenizer,
               {.show_control = request_.new_text, .drop_prefix_space = request_.new_text && !request_.constraint}),
      stops_(request_.stop) {
  if (tokens_.size() + std::min<size_t>(request_.max_tokens, 1) > context_size) {
    throw Error("the prompt has {} tokens{}, but the context holds {}; shorten the prompt or enlarge the context",
                tokens_.size(), tokens_.size() == context_size ? " and needs room for an answer" : "", context_size);
  }
  if (!request_.constraint) return;
  const CompiledConstraint& constraint = CompiledConstraint::in(*request_.constraint);
  if (&constraint.model->tokenizer != &tokenizer) throw UsageError("the constraint was made for another model");
  matcher_.emplace(constraint.matcher_for(request_));
  force();
}

/// They are evaluated in one step, and reported as their logits come.
void Generation::force() {
  untaken_.clear();
  if (tokens_.size() + 1 >= longest_) return;
  ForcedTokens forced = take_forced_tokens(*matcher_, tokenizer_, longest_ - 1 - tokens_.size());
  tokens_.insert(tokens_.end(), forced.taken.begin(), forced.taken.end());
  untaken_ = std::move(forced.untaken);
}

size_t Generation::most_evaluated() const { return std::max(longest_ - 1, request_.prompt.size()); }

std::optional<Update> Generation::accept(std::span<const float> logits, std::span<const Token> ids) {
  const size_t position = next_output_++;
  const bool is_finite = all_finite(logits);
  if (!is_finite && request_.adapter_scales.empty()) {
    throw Error(
        "the logits at position {} are not finite; the model's weights are damaged, or `infer selftest` will show a "
        "fault of the device",
        position);
  }
  if (is_finite && request_.on_logits && position >= first_reported(request_)) request_.on_logits(position, logits);
  if (is_finite && !is_answering()) return std::nullopt;
  try {
    if (!is_finite) throw Error("the logits at position {} are not finite with the request's adapter scales", position);
    Update update = next_update(logits, ids);
    finished_ = update.finish.has_value();
    return update;
  } catch (const Error& error) {
    finished_ = true;
    return Update{.request = id_, .finish = Finish::length, .error = error.what()};
  }
}

Update Generation::next_update(std::span<const float> logits, std::span<const Token> ids) {
  if (request_.max_tokens == 0) return {.request = id_, .finish = Finish::length};
  if (next_output_ == tokens_.size()) {
    if (!ids.empty()) {
      tokens_.push_back(sampler_.choose_among(logits, ids, tokens_));
    } else if (matcher_) {
      matcher_->advance(tokens_.emplace_back(sampler_.choose(logits.first(tokenizer_.size()), tokens_, *matcher_)));
      force();
    } else {
      tokens_.push_back(sampler_.choose(logits.first(tokenizer_.size()), tokens_));
    }
  }
  return report(tokens_[next_output_]);
}

void Generation::interject(std::span<const Token> wanted) {
  for (const Token token : wanted) {
    if (token < 0 || token >= std::ssize(tokenizer_)) throw Error("there is no token {} to put next", token);
    if (tokens_.size() == longest_ || (matcher_ && !matcher_->allows(token))) break;
    tokens_.push_back(token);
    if (matcher_) matcher_->advance(token);
  }
  if (matcher_ && !wanted.empty()) force();
}

bool Generation::ends_at(Token token) const {
  return ((matcher_ || !request_.ignore_eos) && tokenizer_.ends_generation(token)) ||
         std::ranges::count(request_.sampling.stop_tokens, token) > 0;
}

Update Generation::report(Token token) {
  Update update{id_, token};
  const auto is_last_known = [&] { return next_output_ + 1 == tokens_.size(); };
  const bool is_end_token = ends_at(token);
  if (request_.on_token) {
    const std::vector<Token> wanted = request_.on_token(token, is_end_token);
    if (!is_end_token && is_last_known()) interject(wanted);
  }
  const bool is_hidden = is_end_token || (request_.new_text && tokenizer_.ends_generation(token));
  if (!is_hidden) update.text = stops_.push(decoder_.push(token));
  const bool ends = is_end_token || (is_last_known() && matcher_ && matcher_->is_finished());
  if (ends || stops_.stopped() || next_output_ + 1 == longest_) {
    update.text += stops_.push(decoder_.finish());
    update.finish = ends || stops_.stopped() ? Finish::stop : Finish::length;
    update.text += stops_.finish();
  }
  return update;
}

}  // namespace infer
