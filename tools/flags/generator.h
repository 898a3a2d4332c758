// What run, chat, batch and serve share: the flags that say how to generate, and the model and engine made from them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "engine/chat.h"
#include "engine/residence.h"
#include "infer/engine.h"
#include "tools/constraints.h"
#include "tools/flags/chat_flags.h"
#include "tools/flags/model_source.h"
#include "tools/flags/prompt_flags.h"
#include "tools/flags/sampling_flags.h"
#include "tools/openai.h"

namespace infer::cli {

struct Generator {
  std::string name;  ///< of the model, as it was given
  Model model;
  Engine engine;
  Request request;  ///< all but the prompt
  bool uses_template;
  std::optional<std::string> system;
  ChatOptions chat_options;
  std::vector<Adapter> adapters;  ///< as they were given
  AnswerRules rules;              ///< that the request's constraint was made of
  std::unique_ptr<Constraints> constraints;
  std::optional<ChatRenderer> renderer;
  std::string encoding;          ///< of the texts that a chat reads, as --encoding names it
  bool closes_thinking = false;  ///< that the template always opens, since --reasoning is off

  /// Made at first use, since a raw prompt needs none. Throws if there is no template.
  ChatRenderer& chat();
  /// `system` goes first, unless the messages have their own. `variables` override the options'.
  std::vector<Token> chat_prompt(Json messages);
  std::vector<Token> chat_prompt(Json messages, Json variables);
};

class GenerationFlags {
 public:
  /// `max_tokens` is the default of -n.
  explicit GenerationFlags(Flags& flags, int max_tokens = -1);
  void add_raw_flag(Flags& flags);

  bool is_raw() const { return raw_ || no_conversation_; }
  /// Whether that was asked for in llama.cpp's spelling, -no-cnv.
  bool is_raw_as_llama_cpp() const { return no_conversation_; }
  bool has_seed() const { return sampling_.has_seed(); }
  /// Zero unless -c was given.
  size_t context_size() const { return options_.context_size; }

  /// After parsing: refuses flags that contradict each other, and downloads what is missing.
  void prepare();
  /// Throws if `output` is one of the files that these flags name.
  void refuse_as_output(const std::string& output) const;
  /// `encoding` is the value of --encoding.
  Generator open(const std::string& encoding = "") const;
  /// With the escapes of -e replaced in the system message and the stop strings.
  Generator open(const PromptFlags& prompt) const;

 private:
  /// Declares the flags whose help comes before that of chat_ and sampling_.
  Flags& add_length_flags(Flags& flags);
  void apply_reasoning_flags(Generator& generator) const;

  ModelSource model_;
  ModelSource draft_;
  std::string speculate_ = "auto";
  bool raw_ = false;
  bool no_conversation_ = false;
  int max_tokens_;
  Request request_;
  EngineOptions options_;
  Residence residence_;
  ChatOptions chat_options_;
  ChatFlags chat_;
  SamplingFlags sampling_;
  ConstraintFlags constraint_;
  AnswerRules rules_;
};

}  // namespace infer::cli
