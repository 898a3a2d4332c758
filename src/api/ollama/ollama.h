// Ollama's API.
#pragma once

#include "api/codec.h"
#include "api/model_card.h"

namespace infer::api::ollama {

DecodedRequest decode_chat(const Json& body, const RequestContext& context);
DecodedRequest decode_generate(const Json& body, const RequestContext& context);

/// A request with neither messages nor a prompt only loads its model, or unloads it.
bool is_empty_request(const Json& body);
/// Whether the model is to be unloaded after the request.
bool asks_to_unload(const Json& body);
/// The answer to an empty request.
Json acknowledgement(const std::string& model, bool is_chat, bool has_unloaded);

Json tags(std::span<const ModelCard> cards);
Json loaded_models(std::span<const ModelCard> cards);
Json shown_model(const ModelCard& card, const ModelAbilities& abilities);
Json version();

Json error(const Refusal& refusal);
constexpr Protocol kProtocol = {error, "application/x-ndjson"};

}  // namespace infer::api::ollama
