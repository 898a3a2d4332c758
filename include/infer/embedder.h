// Vectors for texts from an embedding model, and scores for documents from a reranker.
// On a CPU, a text's result is the same bits whatever the threads and the other texts.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "infer/engine.h"
#include "infer/model.h"

namespace infer {

struct TextOptions {
  /// One of the model's own prompts, such as "query", to put before the text. Default: the model's default prompt.
  std::optional<std::string> prompt_name;
  bool truncates = false;  ///< a text that is too long, instead of refusing it
};

struct VectorOptions {
  size_t dimensions = 0;           ///< keeps only the first so many; 0 is all
  std::optional<bool> normalizes;  ///< to a length of one. Default: as the model's publisher does
};

/// A text or a pair of them, checked and tokenized. It is for the Embedder that made it.
struct PreparedText {
  std::vector<Token> tokens;
  size_t second_start = SIZE_MAX;  ///< where the second text of a pair has a token type of its own
  bool is_truncated = false;
};

/// Any threads may call its methods at once. Their steps then take turns.
class Embedder {
 public:
  /// Of the options, it follows those about threads and devices. `context_size` is the most tokens in a text, and
  /// `batch_size` how many are packed into a step. Throws if the model generates text.
  explicit Embedder(const Model& model, const EngineOptions& options = {});
  Embedder(Embedder&&) noexcept;
  Embedder& operator=(Embedder&&) noexcept;
  ~Embedder();

  /// Whether the model is a reranker, which takes pairs and gives scores.
  bool ranks() const;
  size_t dimensions() const;
  /// The options in force, with every default filled in.
  const EngineOptions& options() const;

  /// Throws now what these options would make every text fail with.
  void check(const VectorOptions& options, const TextOptions& text = {}) const;

  // Each throws std::invalid_argument if it is not for this kind of model, or if the text is too long.
  PreparedText prepare(std::string_view text, const TextOptions& options = {}) const;
  /// Tokens as Model::tokenize() gives them, with the model's markers around a text.
  PreparedText prepare(std::span<const Token> tokens, bool truncates = false) const;
  PreparedText prepare_pair(std::string_view query, std::string_view document, bool truncates = false) const;

  /// Setting `abandon` ends the work soon, and only the results of the first texts are then given.
  std::vector<std::vector<float>> embed(std::span<const PreparedText> texts, const VectorOptions& options = {},
                                        const std::atomic<bool>* abandon = nullptr);
  /// Applies the options to a vector that was embedded whole and not normalized.
  void finish(std::vector<float>& vector, const VectorOptions& options) const;
  /// A higher score is for a more relevant document.
  std::vector<float> score(std::span<const PreparedText> pairs, const std::atomic<bool>* abandon = nullptr);

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace infer
