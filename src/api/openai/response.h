// From a request's events to OpenAI's completion, or to the chunks of one.
#pragma once

#include <string>
#include <vector>

#include "api/openai/request.h"

namespace infer::api {

/// OpenAI's `finish_reason`.
std::string_view finish_reason(Ending ending);

/// A token with its log-probability and the likeliest others, as a chat completion has it.
Json logprob_entry(const NewToken& token, const Model& model);

class CompletionWriter final : public Writer {
 public:
  /// The requests differ only in their prompts.
  CompletionWriter(Model model, ResponseOptions options, Envelope envelope, std::span<const PreparedRequest> requests);

  void add(const ChatEvent& event) override;
  bool is_finished() const { return is_finished_; }
  /// Of all choices that have ended, with each prompt counted once.
  const ChatUsage& usage() const { return usage_; }

  std::string take_stream() override;
  std::string keep_alive() override { return kKeepAliveComment; }
  std::string failure(const Refusal& refusal) override;
  Json whole() override;
  /// The same, without the seed and without anything that depends on what was cached.
  Json plain();

 private:
  struct Choice {
    // Since the last chunk.
    std::string thinking, text;
    struct Call {
      size_t index;
      ToolCall piece;  ///< without a name if it has begun in an earlier chunk
    };
    std::vector<Call> calls;
    std::vector<NewToken> tokens;
    std::optional<Ending> ending;

    bool has_begun = false;
    bool has_open_thinking = false;  ///< in its text
    size_t call_count = 0;
    size_t offset = 0;  ///< in characters, of the next token with log-probabilities
    size_t scored = 0;  ///< tokens whose log-probabilities have been written

    bool has_news() const {
      return !has_begun || !thinking.empty() || !text.empty() || !calls.empty() || !tokens.empty();
    }
  };

  void add_inline(Choice& choice, const ChatEvent::What& what) const;
  static Json message_of(const Choice& choice, bool is_delta);
  Json logprobs_of(size_t index);
  Json take_choice(size_t index, bool is_delta);
  Json around(Json choices, bool is_chunk);
  Json plain_usage() const;
  Json detailed_usage() const;

  Model model_;
  ResponseOptions options_;
  Envelope envelope_;
  std::vector<std::string> warnings_;  ///< until they are sent
  size_t choices_of_prompt_;
  std::vector<Choice> choices_;
  /// For each prompt that is echoed and scored, the offset of each token and then that of its end.
  std::vector<std::vector<size_t>> echo_offsets_;
  ChatUsage usage_;
  bool is_finished_ = false;
};

}  // namespace infer::api
