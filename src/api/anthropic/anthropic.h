// Anthropic's Messages API.
#pragma once

#include "api/codec.h"
#include "api/model_card.h"

namespace infer::api::anthropic {

DecodedRequest decode(const Json& body, const RequestContext& context);
Json token_count(const PreparedRequest& request);

Json model_entry(const ModelCard& card);
Json model_list(std::span<const ModelCard> cards);

Json error(const Refusal& refusal);
constexpr Protocol kProtocol = {error};

}  // namespace infer::api::anthropic
