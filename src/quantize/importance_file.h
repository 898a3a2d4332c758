// Importance matrices in llama.cpp's files.
#pragma once

#include <string>

#include "engine/loaded_model.h"
#include "quantize/importance.h"

namespace infer {

void write_importance(const Importance& importance, const std::string& path);

/// GGUF, or the older form that is usually named .dat.
Importance read_importance(const std::string& path);

/// Throws if the file at `path` was made with a model of other sizes.
void refuse_foreign(const Importance& importance, const std::string& path, const LoadedModel& model);

}  // namespace infer
