// A checkpoint as it is in memory, in a file that only the same build reads back.
#pragma once

#include "base/progress.h"
#include "formats/checkpoint.h"

namespace infer {

/// What else the file keeps.
struct CheckpointLabel {
  std::string source;  ///< the model's path
  std::string stamp;
  std::vector<std::string> warnings;
};

/// Computes the tensors on all cores. The file appears whole or not at all.
void save_checkpoint(const Checkpoint& checkpoint, const CheckpointLabel& label, const std::string& path,
                     const Progress& progress);

class SavedCheckpoint {
 public:
  /// Throws if it is absent or damaged.
  explicit SavedCheckpoint(const std::string& path);

  CheckpointLabel label() const;
  /// Its tensors are views of the file, and it watches no file.
  Checkpoint checkpoint() const;

 private:
  Checkpoint stored_;
};

}  // namespace infer
