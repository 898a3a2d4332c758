// What embed and rerank share: the model, the machine, and how long a text may be.
#pragma once

#include "infer/embedder.h"
#include "library/residence.h"
#include "tools/flags/model_source.h"

namespace infer::cli {

class EmbedderFlags {
 public:
  explicit EmbedderFlags(Flags& flags);

  /// After the source has been fetched.
  Model open() const { return made_resident(source.open_to_run(), residence_, options); }

  ModelSource source;
  EngineOptions options;
  bool truncates = false;

 private:
  Residence residence_;
};

}  // namespace infer::cli
