// The files with which sentence-transformers describes an embedding model or a reranker.
#pragma once

#include <string>

#include "formats/checkpoint.h"

namespace infer {

/// Whether the folder lists such modules. Its model then needs no output matrix.
bool has_modules(const std::string& folder);

/// Adds the pooling, the dense layers, the prompts and the length to a checkpoint that has its tokenizer. One that is
/// no encoder stays as it is.
void import_modules(const std::string& folder, Checkpoint& checkpoint);

}  // namespace infer
