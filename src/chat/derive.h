// Finding a model's dialect in what its chat template writes for made-up messages.
#pragma once

#include "chat/dialect.h"
#include "chat/habits.h"

namespace infer::chat {

/// It has only the parts that the template shows.
Dialect derive_dialect(const Prober& prober, const Habits& habits, const Tokenizer& tokenizer);

}  // namespace infer::chat
