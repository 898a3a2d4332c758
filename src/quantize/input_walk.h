// Takes a text through a model stage by stage, and shows what each matrix is multiplied with.
#pragma once

#include <functional>
#include <vector>

#include "quantize/stages.h"

namespace infer {

/// It holds one value for each token of the text. The graph, the text and the machine must outlive it.
class InputWalk {
 public:
  using Watcher = std::function<void(const std::string& matrix, const Inputs& inputs)>;

  InputWalk(const Graph& graph, const Sequences& text, const Machine& machine);

  size_t stages() const { return stages_.size(); }
  size_t stages_done() const { return next_; }
  /// Runs the next stage.
  void advance(const Watcher& watch);

 private:
  const Graph& graph_;
  const Machine& machine_;
  std::vector<Stage> stages_;
  std::vector<Sequences> batches_;
  std::vector<Matrix> carried_;  ///< for each batch
  size_t next_ = 0;
};

}  // namespace infer
