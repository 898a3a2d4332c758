// From the body of OpenAI's chat or text completion to a ChatRequest. It takes llama-server's and vLLM's keys too.
#pragma once

#include "api/adapter_choice.h"
#include "base/json.h"
#include "infer/chat.h"

namespace infer::api {

/// How the answer is to be written.
struct ResponseOptions {
  bool is_chat = true;
  bool streams = false;
  bool streams_usage = false;
  bool has_logprobs = false;
  bool keeps_thinking_in_content = false;
};

struct CompletionRequest {
  ChatRequest chat;
  ResponseOptions response;
};

/// What a body is read against.
struct RequestContext {
  const Model& model;
  /// A system message among its messages opens a conversation that has none.
  const ChatRequest& defaults;
  const std::vector<NamedAdapter>& adapters;
};

/// The key `model` is left to the caller. Throws an Error or a UsageError that names the key if the body is bad.
CompletionRequest read_completion(const Json& body, bool is_chat, const RequestContext& context);

/// Whether a key shapes the answer, or is refused since it would.
bool is_setting(std::string_view key);

}  // namespace infer::api
