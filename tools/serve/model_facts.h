// What the server tells its clients about a model, without running it.
#pragma once

#include "api/model_card.h"
#include "base/json.h"
#include "formats/checkpoint.h"
#include "infer/model.h"

namespace infer::cli {

/// Without a name, and with the trained context.
api::ModelCard card_of(const Checkpoint& checkpoint);

api::ModelAbilities abilities_of(const Model& model, const ChatOptions& options);

/// As vLLM's /tokenizer_info has it, which is that of a tokenizer_config.json.
Json tokenizer_info(const Model& model, const ChatOptions& options, size_t context_size);

}  // namespace infer::cli
