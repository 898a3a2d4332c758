#include "api/refusal.h"

#include "api/request_size.h"
#include "base/memory.h"

namespace infer::api {
namespace {

template <class... Kinds>
bool is_among(const std::exception& error) {
  return (... || (dynamic_cast<const Kinds*>(&error) != nullptr));
}

}  // namespace

Refusal refusal_for(const std::exception& error) {
  if (is_among<std::bad_alloc, OutOfMemory>(error))
    return {503, "there is not enough memory for this request; shorten it, or try again later", kLackOfMemory};
  if (is_among<TooLarge>(error)) return {413, error.what()};
  return {is_among<Error, UsageError>(error) ? 400 : 500, error.what()};
}

// LiteLLM, and so aider, looks for the first six words.
Refusal too_long(size_t prompt_tokens, size_t context_size) {
  return {400,
          str("this model's maximum context length is {} tokens, and the prompt has {}", context_size, prompt_tokens),
          "context_length_exceeded", Refusal::Overflow{prompt_tokens, context_size}};
}

}  // namespace infer::api
