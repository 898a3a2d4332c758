#include "tools/flags/embedder_flags.h"

#include "tools/flags/machine_flags.h"

namespace infer::cli {

EmbedderFlags::EmbedderFlags(Flags& flags) {
  add_model_flag(flags, source.name);
  flags.add("--truncate", truncates, "Cut a text that is too long, instead of refusing it");
  flags.add("-c,--ctx-size N", options.context_size, "The most tokens in a text. Default: the model's own limit");
  add_machine_flags(flags, options, residence_);
  flags.group("Options");
}

}  // namespace infer::cli
