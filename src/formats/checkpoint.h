// A model as every container format delivers it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file_watch.h"
#include "formats/metadata.h"
#include "kernels/blocks/tensor.h"

namespace infer {

struct Checkpoint {
  std::string format;              ///< such as "gguf", "safetensors" or "gptq"
  std::vector<std::string> files;  ///< those that hold the tensors
  Metadata metadata;               ///< under GGUF's keys; the `tokenizer.` ones describe the tokenizer
  std::vector<Tensor> tensors;     ///< under GGUF's names
  std::string packing;             ///< in words, if its matrices came quantized in a way that GGUF does not define
  FileWatch watch;                 ///< of the mapped files; whoever reads the tensors checks it before giving a result
  /// The parts of the files that `tensors` lacks, such as "the vision tower", with their bytes.
  std::map<std::string, uint64_t> left_out;

  std::shared_ptr<const Checkpoint> tower;  ///< that vision tower as an mmproj file would have it, if it is understood
  std::string tower_fault;                  ///< or else why not

  /// A model whose tower cannot be read still takes text, so an Error of `read` becomes the fault.
  void set_tower(const std::function<std::optional<Checkpoint>()>& read);
  /// Null if there is none.
  const Tensor* find(std::string_view name) const;
  uint64_t parameters() const;
  uint64_t tensor_bytes() const;
};

Error damaged_file(const std::string& path, std::string_view what);

/// Throws if a file that the one at `path` names lies outside its folder. A link may lead only to where that file's own
/// link leads, as those of the hub's cache do.
void refuse_outside(const std::string& path, std::string_view named, std::string_view what);

void refuse_repeated_tensors(const Checkpoint& checkpoint, const std::string& path);

}  // namespace infer
