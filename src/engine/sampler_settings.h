// From a request's sampling to the settings of the sampler, checked.
#pragma once

#include <string_view>

#include "infer/sampling.h"
#include "sample/sampler.h"
#include "text/tokenizer.h"

namespace infer {

/// Throws a UsageError if a value is out of range. The tokenizer must outlive the result.
SamplerSettings checked_settings(const Sampling& sampling, const Tokenizer& tokenizer);

/// Throws a UsageError that says `where` it was found, unless the token is in the vocabulary.
void check_token(Token token, const Tokenizer& tokenizer, std::string_view where);

}  // namespace infer
