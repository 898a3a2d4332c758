// Turns a conversation into a prompt with a model's own Jinja template, as transformers does.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/json.h"
#include "base/marked_text.h"

namespace infer {

namespace jinja {
class Template;
}

/// The variable with which templates turn thinking on and off.
constexpr const char* kThinkingSwitch = "enable_thinking";
/// The one that says how much to think.
constexpr const char* kEffortVariable = "reasoning_effort";

/// Parsed once, cheap to copy, and safe to render from many threads. Every failure is an Error; one that the
/// template causes names its line.
class ChatTemplate {
 public:
  explicit ChatTemplate(std::string_view source);

  /// `variables` is an object: `messages`, `tools`, `add_generation_prompt`, `bos_token`, ... `tools` and `documents`
  /// are none unless given. What comes from the strings in `messages`, `tools` and `documents` is marked literal,
  /// except a message's role.
  ///
  /// The template's clock shows `now` (seconds since 1970) or else SOURCE_DATE_EPOCH, both in UTC, or else local time.
  MarkedText render(const Json& variables, std::optional<int64_t> now = std::nullopt) const;
  /// The same, but a template that fails gets a second try with what only llama.cpp's interpreter allows. One that
  /// drops a content unless it is a list of parts, as SmolVLM's does, gets each as such a list.
  MarkedText render_leniently(const Json& variables, std::optional<int64_t> now) const;

  bool reads(std::string_view variable) const;

 private:
  MarkedText render_twice(const Json& variables, std::optional<int64_t> now) const;

  std::shared_ptr<const jinja::Template> template_;
  bool needs_parts_ = false;
};

}  // namespace infer
