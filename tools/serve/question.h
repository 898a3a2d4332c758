// From the body of a completion request to a request for the engine.
#pragma once

#include "text/tool_calls.h"
#include "tools/flags/generator.h"

namespace infer::cli {

struct Question {
  bool is_chat;
  std::string model;
  Request request;
  bool streams = false;
  bool streams_usage = false;
  bool keeps_thinking_in_content = false;
  std::optional<size_t> alternatives;  ///< if it wants log-probabilities
  std::optional<ToolCallReader> calls;
  bool allows_several_calls = true;
  size_t held_bytes = 0;  ///< about what it keeps of the body
};

/// Any threads may share it.
class QuestionReader {
 public:
  /// Without `keeps_seed`, each request that has no seed gets a random one.
  QuestionReader(Generator& generator, std::string name, bool keeps_seed);

  /// The model's, and then its adapters'.
  const std::vector<std::string>& names() const { return names_; }
  /// The most keys and values in a body: a completion's prompt may be a list of ids.
  size_t most_items(bool is_chat) const;
  /// Throws a Refusal, an Error or a UsageError if the request is bad. `key` is the client's API key.
  Question read(const Json& body, bool is_chat, std::string_view key) const;

 private:
  void choose_model(const Json& name, Question& question) const;
  void choose_adapters(const Json& choice, Request& request) const;
  void read_chat(const Json& body, AnswerRules& rules, Question& question) const;
  std::vector<Token> read_prompt(const Json& prompt) const;

  Generator& generator_;
  std::vector<std::string> names_;
  bool keeps_seed_;
};

}  // namespace infer::cli
