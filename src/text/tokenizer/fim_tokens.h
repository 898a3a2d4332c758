// Finding the tokens with which a model was trained to fill in the middle (FIM).
#pragma once

#include "text/tokenizer/vocabulary.h"

namespace infer::tokenizing {

/// From GGUF's keys, or else by their spellings. Nothing if the model has none.
std::optional<FimTokens> find_fim_tokens(const Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace infer::tokenizing
