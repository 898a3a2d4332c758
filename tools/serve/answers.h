// The routes that generate, in any protocol.
#pragma once

#include "tools/serve/call.h"

namespace infer::cli {

/// `has_tokens` is as for Call::read_body_for_model().
void answer(Call& call, api::Decoder decode, bool has_tokens = false);
/// Ollama's requests also load and unload models.
void answer_for_ollama(Call& call, bool is_chat);
/// Responds with what `write` makes of the prepared request.
void count_tokens(Call& call, api::Decoder decode, Json (*write)(const PreparedRequest&));

}  // namespace infer::cli
