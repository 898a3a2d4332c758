// OpenAI's Responses API.
#pragma once

#include "api/openai/openai.h"

namespace infer::api::responses {

/// The context needs its store.
DecodedRequest decode(const Json& body, const RequestContext& context);
Json token_count(const PreparedRequest& request);

/// Codex shortens its conversation only for an error that comes in the stream.
constexpr Protocol kProtocol = {.error = openai::error, .streams_overflow = true};

}  // namespace infer::api::responses
