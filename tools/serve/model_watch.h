// Whether the model's files are still those that were opened.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "infer/model.h"
#include "tools/serve/http.h"

namespace infer::cli {

/// `cp` first empties the file, and a step that then reads its map would end the process. From the making of a watch,
/// such a step reads zeros instead, so check() must come between each step and the use of its tokens.
/// Any threads may share it.
class ModelWatch {
 public:
  ModelWatch(const Model& model, const std::optional<Model>& draft);

  /// Once there is one, it stays, whatever becomes of the files.
  std::optional<Refusal> refusal();
  /// Throws it.
  void check();

 private:
  std::vector<Model> models_;
  std::mutex mutex_;
  std::optional<Refusal> refusal_;
};

}  // namespace infer::cli
