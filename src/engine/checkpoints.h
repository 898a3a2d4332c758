// Where in a prompt the cache keeps what later prompts may go on from.
#pragma once

#include <span>
#include <vector>

#include "cache/cache_shape.h"
#include "text/tokenizer.h"

namespace infer {

/// The lengths that a later prompt is likely to share with this one: all but the header of the answer, and for a
/// cache that cannot rewind, also the ends of messages and some lengths in between. From `first_on_disk` on, those end
/// with a page, so that they can go to disk.
std::vector<size_t> choose_checkpoints(std::span<const Token> prompt, const Tokenizer& tokenizer,
                                       const CacheShape& shape, size_t first_on_disk);

}  // namespace infer
