// A calibration text of conversations, in the model's own template and with its own answers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "infer/chat.h"
#include "quantize/corpus.h"
#include "quantize/saved_work.h"

namespace infer {

/// Whether it ends with a message of the model.
bool is_answered(const ChatRequest& request);

struct CorpusPlan {
  /// The model answers those that do not end with its own message. Those with a raw prompt it continues.
  std::vector<ChatRequest> conversations;
  size_t length;
  size_t chunks;
  std::vector<std::string> openings;  ///< of documents, which show the model kinds of text that its answers lack

  /// If so, the conversations are answered as often as needed, some with thinking and some without. Those that the
  /// template refuses are left out, and every other piece continues an opening. If not, there may be fewer chunks.
  bool is_default() const { return !openings.empty(); }
};

/// `writer` gives a chat with the model or a smaller copy of it, and is called once if anything has to be written. The
/// text is saved as it grows, and goes on from there.
Corpus write_corpus(const Model& model, const CorpusPlan& plan, const std::function<Chat()>& writer,
                    const SavedWork& saved, const Progress& progress);

/// Whether writing will call for that.
bool needs_answers(const CorpusPlan& plan);

}  // namespace infer
