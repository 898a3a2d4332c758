// Embeds a file's records some at a time, and writes their lines in order.
#pragma once

#include "api/embeddings/embeddings.h"
#include "base/stopwatch.h"
#include "tools/batch/feed.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {

class VectorRunner {
 public:
  struct Plan {
    std::string model;  ///< its name
    TextOptions text;
    VectorOptions vector;
    Origin origin;
    uint64_t lines;  ///< that the output will have
  };

  struct Counts {
    size_t lines = 0;  ///< in the output, as is the next
    size_t failed = 0;
    size_t truncated = 0;  ///< in this run, as is the next
    size_t tokens = 0;
  };

  VectorRunner(Embedder& embedder, const PromptMaker& prompts, Journal& journal, Plan plan,
               const Feed::Resumed& resumed);

  /// It is embedded once enough others wait with it.
  void add(const Feed::Next& next);
  /// Embeds and writes all that waits. False if nothing did.
  bool flush();

  const Counts& counts() const { return counts_; }

 private:
  struct Item {
    Label label;
    InputMark mark;
    api::EmbeddingRequest request;  ///< only one in OpenAI's form has a way to write
    std::string error;
  };

  api::EmbeddingRequest request_for(const Record& record, const Label& label) const;
  std::string line_for(const Item& item, api::EmbeddingRequest::Results vectors);

  Embedder& embedder_;
  const PromptMaker& prompts_;
  Journal& journal_;
  Plan plan_;
  std::vector<Item> items_;
  size_t waiting_tokens_ = 0;
  size_t complaints_ = 0;
  Counts counts_;
  Stopwatch stopwatch_;
  ProgressBar bar_{ProgressBar::Unit::items};
};

}  // namespace infer::cli
