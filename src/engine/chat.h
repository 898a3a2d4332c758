// Rendering a conversation with a model's template and special tokens.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "formats/metadata.h"
#include "infer/model.h"
#include "text/chat_template.h"

namespace infer {

/// The variable with which templates turn thinking on and off.
constexpr const char* kThinkingSwitch = "enable_thinking";

/// The model's template for these variables: some have a second one for tools. Throws if it has none.
std::string chat_template_of(const Metadata& metadata, const Json& variables);

/// Sets `bos_token`, `eos_token` and the like, unless they are given.
void add_special_tokens(const Metadata& metadata, Json& variables);

/// OpenAI-style messages in the form that templates expect: content in parts is joined, null keys are dropped, and the
/// role `developer` becomes `system`. Throws an Error for anything that is not such a list of text messages.
Json checked_messages(const Json& messages);

/// Parses the template once, for any number of conversations.
class ChatRenderer {
 public:
  ChatRenderer(const Model& model, const ChatOptions& options);

  /// The templates' clock stands at these seconds since 1970, shown in UTC.
  void stop_clock(int64_t seconds) { now_ = seconds; }
  bool reads(std::string_view variable) const { return template_.reads(variable); }

  /// The template that these variables get.
  std::string source_for(const Json& variables) const;
  /// The prompt that asks for the assistant's next message. `variables` has `messages`, and may override the options'.
  std::vector<Token> prompt(Json variables) const;

 private:
  std::shared_ptr<const LoadedModel> model_;
  std::shared_ptr<const Json> variables_;
  bool is_given_;
  std::string source_;
  ChatTemplate template_;
  std::optional<int64_t> now_;
};

}  // namespace infer
