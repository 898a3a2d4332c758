// For a model whose file has no chat template: whether it was tuned for chat, and in which built-in format.
#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"
#include "chat/builtin_templates.h"
#include "formats/checkpoint.h"
#include "hub/hub.h"

namespace infer {

enum class Tuning : uint8_t { unknown, base, chat };

struct TemplateChoice {
  Tuning tuning = Tuning::unknown;
  const BuiltinTemplate* format = nullptr;  ///< that of its family's chat models, if it is known
  std::string reason;                       ///< the evidence, as a clause

  /// The template that is used unless another is asked for. A base model has none.
  const BuiltinTemplate* stand_in() const { return tuning == Tuning::chat ? format : nullptr; }
};

/// The empty choice if the model has a template of its own. docs/templates.md gives the rules.
TemplateChoice choose_template(const Checkpoint& checkpoint, const hub::Preset& preset);

/// Keeps the choice in a key of ours, so that a file written from this model does not depend on the evidence that stays
/// behind: Ollama's entry, or the first file's name.
void remember(const TemplateChoice& choice, Metadata& metadata);

/// Says in one line that a built-in template stands in, or that a chat model has to do without.
void announce(const TemplateChoice& choice);

/// For a conversation with a model that has no template, and no stand-in.
Error no_template(const TemplateChoice& choice);

}  // namespace infer
