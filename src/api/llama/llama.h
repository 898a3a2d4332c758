// The routes that llama.cpp's server has beside OpenAI's. Those for tokens take vLLM's keys too.
#pragma once

#include "api/codec.h"
#include "text/tokenizer.h"

namespace infer::api::llama {

DecodedRequest decode_infill(const Json& body, const RequestContext& context);

Json tokenize(const Json& body, const Tokenizer& tokenizer);
Json detokenize(const Json& body, const Tokenizer& tokenizer);

Json error(const Refusal& refusal);
constexpr Protocol kProtocol = {error};

}  // namespace infer::api::llama
