// From a request's events to OpenAI's completion, or to the chunks of one.
#pragma once

#include <string>
#include <vector>

#include "api/openai/request.h"

namespace infer::api {

/// OpenAI's `finish_reason`.
std::string_view finish_reason(Ending ending);

/// What a completion says of itself.
struct Envelope {
  std::string id;  ///< without its prefix
  int64_t created;
  std::string model;
};

class ResponseWriter {
 public:
  ResponseWriter(Model model, const ResponseOptions& options, Envelope envelope, const PreparedRequest& request);

  void add(const ChatEvent& event);
  bool is_finished() const { return is_finished_; }
  /// Of all choices that have ended, with the prompt counted once.
  const ChatUsage& usage() const { return usage_; }

  /// Server-sent events for what was added since the last call; it may be empty.
  std::string take_events();
  /// In place of those, once it is finished. It has nothing that depends on what was cached.
  Json whole();
  /// The `usage` with the count of cached tokens.
  Json detailed_usage() const;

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

    bool has_news() const {
      return !has_begun || !thinking.empty() || !text.empty() || !calls.empty() || !tokens.empty();
    }
  };

  void add_inline(Choice& choice, const ChatEvent::What& what) const;
  static Json message_of(const Choice& choice, bool is_delta);
  Json logprobs_of(Choice& choice) const;
  Json take_choice(size_t index, bool is_delta);
  Json around(Json choices, bool is_chunk);
  Json plain_usage() const;

  Model model_;
  ResponseOptions options_;
  Envelope envelope_;
  std::vector<std::string> warnings_;  ///< until they are sent
  std::vector<Choice> choices_;
  ChatUsage usage_;
  bool is_finished_ = false;
};

/// The body of an error response. `code` may be empty.
Json error_body(int status, const std::string& message, const std::string& code);

}  // namespace infer::api
