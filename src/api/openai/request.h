// From the body of OpenAI's chat or text completion to a ChatRequest. It takes llama-server's and vLLM's keys too.
#pragma once

#include "api/codec.h"

namespace infer::api {

/// How the answer is to be written.
struct ResponseOptions {
  bool is_chat = true;
  bool streams = false;
  bool streams_usage = false;
  bool has_logprobs = false;
  bool keeps_thinking_in_content = false;
  std::vector<std::string> echoes;  ///< if the answers start with their prompts, the text of each
};

struct CompletionRequest {
  ChatRequest chat;
  ResponseOptions response;
};

/// With its messages, or its one prompt. It throws as a Decoder does.
CompletionRequest read_completion(const Json& body, bool is_chat, const RequestContext& context);

/// All but the messages or the prompt, and the keys that the caller has `honoured`.
CompletionRequest read_options(const Json& body, bool is_chat, const RequestContext& context,
                               std::initializer_list<std::string_view> honoured = {});
/// A text or a list of ids.
std::vector<Token> read_prompt(const Json& prompt, const Model& model);
/// How many of the likeliest tokens are asked for, if log-probabilities are.
std::optional<size_t> logprobs_in(const Json& body, bool is_chat);

/// Whether a key shapes the answer, or is refused since it would.
bool is_setting(std::string_view key);

}  // namespace infer::api
