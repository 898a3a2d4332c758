// What a model brings to a conversation, beside its tokenizer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/builtin_templates.h"
#include "infer/chat.h"

namespace infer {

struct ChatFormat {
  std::optional<std::string> source;          ///< of its own chat template
  std::optional<std::string> tool_source;     ///< of a second one, for requests with tools
  const BuiltinTemplate* stand_in = nullptr;  ///< if it has none
  std::string why_none;                       ///< the error if it has neither
  std::string special_tokens = "{}";          ///< the template variables `bos_token` and the like

  /// As in Ollama, the system message is only a default, and the examples follow it.
  std::string system;
  std::vector<ChatMessage> examples;

  /// `given` is a built-in template's name or Jinja source, which overrides the model's.
  const BuiltinTemplate* builtin_for(const std::string& given) const {
    return given.empty() ? stand_in : find_builtin_template(given);
  }
  /// Throws if there is none.
  std::string source_for(const std::string& given, bool has_tools) const;
};

}  // namespace infer
