// What run, chat, batch and serve share: the flags that say how to generate, and the chat made from them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/openai/request.h"
#include "infer/chat.h"
#include "library/residence.h"
#include "tools/flags/chat_flags.h"
#include "tools/flags/constraint_flags.h"
#include "tools/flags/model_source.h"
#include "tools/flags/prompt_flags.h"
#include "tools/flags/sampling_flags.h"

namespace infer::cli {

struct Generator {
  std::string name;  ///< of the model, as it was given
  Model model;
  Chat chat;
  ChatRequest request;  ///< what the flags say, with the system message as its only one
  bool uses_template;
  std::vector<api::NamedAdapter> adapters;  ///< as they were given
  std::string encoding;                     ///< of the texts that a chat reads, as --encoding names it

  std::optional<std::string> system() const;
  /// Throws now what would fail every request: a bad template, format or stop string.
  void check() const;
  bool can_switch_thinking() const;
};

std::vector<api::NamedAdapter> named_adapters(const ModelSource& source);

class GenerationFlags {
 public:
  struct Defaults {
    int max_tokens = -1;
    /// Whether prompts are likely to come again, so that they fill the cache and go to disk.
    bool keeps_prompts = true;
    const char* model_help = "";  ///< what the help of -m says further
  };

  explicit GenerationFlags(Flags& flags) : GenerationFlags(flags, {}) {}
  GenerationFlags(Flags& flags, const Defaults& defaults);
  void add_raw_flag(Flags& flags);

  bool is_raw() const { return raw_ || no_conversation_; }
  /// Whether that was asked for in llama.cpp's spelling, -no-cnv.
  bool is_raw_as_llama_cpp() const { return no_conversation_; }
  bool has_seed() const { return sampling_.has_seed(); }
  /// Zero unless -c was given.
  size_t context_size() const { return options_.context_size; }
  size_t threads() const { return options_.threads; }
  /// These are known after prepare().
  const ModelSource& source() const { return model_; }
  const ChatOptions& chat_options() const { return chat_options_; }
  const AnswerFormat& format() const { return request_.format; }

  /// After parsing: refuses flags that contradict each other, and downloads what is missing.
  void prepare();
  /// The same for a command that takes any number of models, which it gives.
  std::vector<ModelSource> prepare_several();
  /// Throws if `output` is one of the files that these flags name.
  void refuse_as_output(const std::string& output) const;
  /// `encoding` is the value of --encoding.
  Generator open(const std::string& encoding = "") const;
  /// With the escapes of -e replaced in the system message and the stop strings.
  Generator open(const PromptFlags& prompt) const;
  /// With another model, which is downloaded if need be. The adapters and the draft model are left out.
  Generator open_other(const std::string& model, const std::string& encoding) const;
  /// With one of several models, as its source has opened it. `make_room` is called before its engine is made.
  Generator open(const ModelSource& source, const Model& opened, const Runtime& runtime,
                 const std::function<void(const Model&)>& make_room) const;
  /// For an embedding model or a reranker among those. -c only lowers its limit.
  EngineOptions embedder_options(const Model& model, const Runtime& runtime) const;

 private:
  /// Declares the flags whose help comes before that of chat_ and sampling_.
  Flags& add_length_flags(Flags& flags, const char* model_help);
  void check_flags();
  Generator open(const ModelSource& source, const Model& opened, const ModelSource& draft, const std::string& encoding,
                 EngineOptions options, const std::function<void(const Model&)>& make_room = {}) const;
  void warn_of_unused_flags(const Generator& generator) const;

  std::vector<std::string> model_names_;
  ModelSource model_;  ///< the last of those
  ModelSource draft_;
  std::string speculate_ = "auto";
  bool raw_ = false;
  bool no_conversation_ = false;
  int max_tokens_;
  int max_image_tokens_ = 0;
  ChatRequest request_;
  EngineOptions options_;
  Residence residence_;
  ChatOptions chat_options_;
  ChatFlags chat_;
  SamplingFlags sampling_;
  ConstraintFlags constraint_;
};

}  // namespace infer::cli
