// What is known of a model beside its file's weights and tokenizer.
#pragma once

#include "hub/hub.h"
#include "library/template_choice.h"

namespace infer {

struct ModelEntry {
  hub::Preset preset;  ///< Ollama's, if it came from there
  TemplateChoice template_choice;
};

}  // namespace infer
