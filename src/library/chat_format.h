// Finding a model's chat template and its special tokens.
#pragma once

#include "base/json.h"
#include "chat/format.h"
#include "library/entry.h"

namespace infer {

ChatFormat chat_format_of(const Metadata& metadata, const ModelEntry& entry);

/// The text that `variables` render to, as in transformers. `given` is a built-in template's name or Jinja source; if
/// it is empty, the template is that of the model `name`, whose files are at `path`. The model is optional, and need
/// not be able to run.
std::string rendered_prompt(const std::string& given, const std::string& name, const std::string& path, Json variables);

}  // namespace infer
