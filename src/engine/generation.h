// One request's progress from logits to tokens and text. It knows nothing of batches or the cache.
#pragma once

#include <span>
#include <vector>

#include "engine/sampler_settings.h"
#include "infer/engine.h"
#include "sample/grammar/matcher.h"
#include "sample/sampler.h"
#include "text/stream.h"

namespace infer {

class Generation {
 public:
  /// Throws if the request is not valid, or does not fit the context.
  Generation(uint64_t id, Request request, const Tokenizer& tokenizer, size_t context_size);

  uint64_t id() const { return id_; }
  /// The prompt, all that was generated, and what a constraint forces next.
  const std::vector<Token>& tokens() const { return tokens_; }
  /// How many tokens may ever be evaluated.
  size_t most_evaluated() const;
  /// Logits are still needed at this position and all later ones. Those before it may come from a cache.
  size_t next_output() const { return next_output_; }
  size_t prompt_size() const { return request_.prompt.size(); }
  const std::string& salt() const { return request_.cache_salt; }
  /// What a constraint forces after tokens(), though the model may cut it otherwise.
  std::span<const Token> forced_but_untaken() const { return untaken_; }
  /// Whether tokens that are not known yet may be evaluated.
  bool goes_on() const { return !finished_ && tokens_.size() <= most_evaluated() && request_.max_tokens > 1; }
  /// Whether it has given a token, so that someone may be waiting for the next.
  bool is_answering() const { return next_output_ >= request_.prompt.size(); }
  bool ends_at(Token token) const;
  bool finished() const { return finished_; }
  Sampler& sampler() { return sampler_; }

  /// Takes the logits of the position next_output(). After the last known token's, chooses the next.
  /// If `ids` are given, the logits are the top-k that the device chose.
  std::optional<Update> accept(std::span<const float> logits, std::span<const Token> ids = {});
  /// How many of the largest logits are enough; 0 if all are needed.
  size_t device_top_k() const { return request_.on_logits || matcher_ ? 0 : sampler_.deciding_logits(); }

 private:
  Update next_update(std::span<const float> logits, std::span<const Token> ids);
  void force();
  void interject(std::span<const Token> wanted);
  Update report(Token token);

  uint64_t id_;
  Request request_;
  const Tokenizer& tokenizer_;
  std::vector<Token> tokens_;
  std::vector<Token> untaken_;
  size_t longest_;  ///< that tokens_ may become
  size_t next_output_;
  bool finished_ = false;
  Sampler sampler_;
  std::optional<grammar::Matcher> matcher_;
  StreamDecoder decoder_;
  StopFilter stops_;
};

}  // namespace infer
