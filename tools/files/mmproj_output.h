// The mmproj file that convert and quantize write beside a model that can see.
#pragma once

#include <optional>
#include <string>

#include "formats/checkpoint.h"
#include "infer/model.h"

namespace infer::cli {

class MmprojOutput {
 public:
  /// Before `output` is written. Throws if that would lose an mmproj file which belongs to no such output.
  MmprojOutput(const Model& model, const std::string& output, std::string_view type);

  /// Does nothing if there is no tower, or if the file is the very one that it was read from.
  void write() const;

 private:
  std::string path_;
  std::optional<Checkpoint> file_;
};

}  // namespace infer::cli
