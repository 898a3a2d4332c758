// The keys of a request that give its answer a form.
#pragma once

#include <optional>

#include "base/json.h"
#include "infer/chat.h"

namespace infer::api {

/// From OpenAI's `response_format`, llama-server's `json_schema` and `grammar`, or vLLM's `structured_outputs` and
/// `guided_` keys. Nothing if the request has none of them.
std::optional<AnswerFormat> format_in(const Json& request);

bool is_format_key(std::string_view key);

}  // namespace infer::api
