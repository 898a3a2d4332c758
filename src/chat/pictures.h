// A request's images on their way from its messages, through the chat template, to rows of its prompt.
#pragma once

#include "base/json.h"
#include "base/marked_text.h"
#include "engine/loaded_model.h"
#include "engine/prompt_images.h"
#include "infer/chat.h"

namespace infer::chat {

constexpr size_t kMostImages = 256;

/// Throws a UsageError that says why, unless the model can see.
void require_sight(const LoadedModel& model);

class Pictures {
 public:
  /// The model outlives it. An image takes at most `most_rows` where its tower has a choice.
  Pictures(const LoadedModel& model, size_t most_rows);

  /// Puts a word that nobody can guess in each image's place, so that messages can be joined and moved as texts. Throws
  /// for an image that the model cannot take, but in a tool's result a note stands for it, so that an agent goes on.
  void take_from(std::vector<ChatMessage>& messages);

  /// Before the messages are written, each time.
  void start_writing() { order_.clear(); }
  /// The next message's content, with `marker` for each image. Without one, it is a list of parts if it has images.
  Json content_of(const std::string& text, const std::optional<std::string>& marker);
  bool is_empty() const { return taken_.empty(); }
  const Tower& tower() const { return *model_.tower; }

  /// The tokens of a rendered conversation, with a filler for each row of an image.
  std::vector<Token> encode(const MarkedText& text);
  /// Says that so many tokens have been put before that result.
  void shift(size_t tokens);
  /// Those in that result.
  PromptImages::List placed() const;

 private:
  struct Taken {
    std::shared_ptr<const std::string> file;
    ImageLayout layout;
    std::vector<size_t> positions;
  };

  std::string word_for(Image image);

  const LoadedModel& model_;
  size_t most_rows_;
  std::string prefix_;
  std::vector<Taken> taken_;
  std::vector<size_t> order_;  ///< in which they were written
};

}  // namespace infer::chat
