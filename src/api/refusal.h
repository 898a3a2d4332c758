// A request that is answered with an error. Each protocol writes one in its own form.
#pragma once

#include <exception>
#include <optional>
#include <string>

namespace infer::api {

struct Refusal {
  /// In tokens.
  struct Overflow {
    size_t prompt;
    size_t context;
  };

  int status;
  std::string message;
  std::string code;  ///< a word for programs, which is OpenAI's if it has one
  /// If the prompt is too long. Clients know that by words that differ from protocol to protocol.
  std::optional<Overflow> overflow;
};

/// The code of a 503 after which the same request may succeed.
constexpr const char* kLackOfMemory = "out_of_memory";

/// For what was thrown while a request was read or submitted.
Refusal refusal_for(const std::exception& error);

Refusal too_long(size_t prompt_tokens, size_t context_size);

}  // namespace infer::api
