// OpenAI's chat and text completions, and its list of models.
#pragma once

#include "api/codec.h"
#include "api/model_card.h"

namespace infer::api::openai {

DecodedRequest decode_chat(const Json& body, const RequestContext& context);
DecodedRequest decode_text(const Json& body, const RequestContext& context);

Json model_entry(const ModelCard& card);
Json model_list(std::span<const ModelCard> cards);

Json error(const Refusal& refusal);
constexpr Protocol kProtocol = {error};

}  // namespace infer::api::openai
