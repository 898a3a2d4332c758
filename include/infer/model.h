// A model: its weights, its tokenizer and its chat template.
//
// Throughout the library, a wrong argument throws std::invalid_argument, and work that cannot be done throws
// std::runtime_error. The message is one line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "infer/sampling.h"

namespace infer {

/// For Model::chat_prompt(). A ChatMessage, in infer/chat.h, can also hold thinking and tool calls.
struct Message {
  std::string role;  ///< "system", "user" or "assistant"
  std::string content;
};

struct ChatOptions {
  std::string chat_template;    ///< Jinja source, or a built-in template's name, to use instead of the model's own
  std::string variables;        ///< a JSON object of further template variables, such as {"enable_thinking": false}
  size_t max_image_tokens = 0;  ///< shrinks images further than the model's processor does; 0 follows that
};

/// A LoRA adapter.
struct Adapter {
  std::string name;  ///< a PEFT folder, a GGUF file or `org/repo`
  float scale = 1;
};

struct ChatFormat;
struct LoadedModel;
struct ModelEntry;
class RepackCache;

/// Immutable. Copies share everything, and any thread may use one.
class Model {
 public:
  /// A GGUF file, a Hugging Face folder, `org/repo[:QUANT]`, `ollama:name[:tag]` or a catalogue name.
  /// Downloads what is missing.
  explicit Model(const std::string& name);
  /// The adapters are kept beside the weights, so each request may choose its own scales.
  /// `mmproj` is the path of a vision tower's file, or empty for none. Default: the one within the model or beside it.
  Model(const std::string& name, std::span<const Adapter> adapters, const std::optional<std::string>& mmproj = {});

  /// If not, it is an embedding model or a reranker, which are for infer/embedder.h.
  bool generates_text() const;
  /// Whether its messages may have images.
  bool can_see() const;

  /// The length of a row of logits.
  size_t vocabulary_size() const;
  /// The context that it was trained with, in tokens.
  size_t context_length() const;
  /// The built-in defaults, overridden by what the model's publisher recommends.
  Sampling recommended_sampling() const;

  /// Adds BOS if the model wants it. The spellings of control tokens become those tokens.
  std::vector<Token> tokenize(std::string_view text) const;
  /// The bytes that a token stands for, which may be part of a character.
  std::string_view piece(Token token) const;

  /// Its own, or the built-in one that stands in for it in a chat model.
  bool has_chat_template() const;
  /// The prompt that asks for the assistant's next message. Control tokens spelled in a message stay plain text.
  /// Throws for a role other than system (or developer), user, assistant and tool.
  std::vector<Token> chat_prompt(std::span<const Message> messages, const ChatOptions& options = {}) const;

 private:
  friend const std::shared_ptr<const LoadedModel>& internals(const Model& model) { return model.loaded_; }
  explicit Model(std::shared_ptr<const LoadedModel> loaded) : loaded_(std::move(loaded)) {}
  Model(const std::string& name, std::span<const Adapter> adapters, const std::optional<std::string>& mmproj,
        const RepackCache* cache);
  friend Model open_model(const std::string& name, std::span<const Adapter> adapters,
                          const std::optional<std::string>& mmproj, const RepackCache* cache);
  friend Model model_of(std::shared_ptr<const LoadedModel> loaded);
  friend void set_internals(Model& model, std::shared_ptr<const LoadedModel> loaded) { model.loaded_.swap(loaded); }
  friend const ChatFormat& chat_format(const Model& model) { return *model.format_; }
  friend const ModelEntry& entry_of(const Model& model) { return *model.entry_; }

  std::shared_ptr<const LoadedModel> loaded_;
  std::shared_ptr<const ChatFormat> format_;
  std::shared_ptr<const ModelEntry> entry_;
};

}  // namespace infer
