// What the importer of Inkling 2's folders shares with the respelling of its GGUF files.
#pragma once

#include "formats/checkpoint.h"

namespace infer {

/// The `loop_msg_query` of each layer from `start` to before `end`. `outer` has each layer's queries for its queries
/// and its experts, and `inner` those for its keys and values.
std::vector<Tensor> message_queries(const Tensor& outer, const Tensor& inner, size_t start, size_t end);

}  // namespace infer
