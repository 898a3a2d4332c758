// infer imatrix: the importance of each input of each matrix, as llama.cpp reads it.
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/output_file.h"
#include "base/signals.h"
#include "quantize/corpus.h"
#include "quantize/importance.h"
#include "quantize/importance_file.h"
#include "quantize/merge.h"
#include "tools/commands/commands.h"
#include "tools/files/outputs.h"
#include "tools/flags/chunk_flags.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {

void imatrix_command(Flags& flags) {
  ModelSource source;
  std::string output = "imatrix.gguf";
  size_t threads = 0;
  add_model_flag(flags, source.name);
  source.add_adapter_flag(flags, "Measure the model with this LoRA adapter. Repeatable");
  ChunkFlags text(flags);
  flags.add("-o,--output,--output-file FILE", output, "The GGUF file to write (imatrix.gguf)");
  flags.add("-t,--threads N", threads, "Default: the physical cores");
  if (!flags.parse("infer imatrix -m model.gguf -f text.txt -o imatrix.gguf")) return;
  text.check();
  output = output_named(output);

  source.fetch().refuse_as_output(output);
  refuse_same_file(text.file(), output);
  refuse_to_replace(output, kGgufFile);
  refuse_unwritable(output);
  const Model model = source.open();
  const Corpus corpus = text.read(model);
  const auto whole = with_whole_matrices(model);
  const ModelGraph& network = whole->network;
  if (corpus.length > network.context_length)
    throw Error("-c is {}, but the model's context is {}", corpus.length, network.context_length);

  Machine machine(threads_or_default(threads));
  machine.is_exact = true;
  ProgressBar bar(ProgressBar::Unit::share);
  Importance importance = measure_importance(network.graph, corpus.chunks(), machine, bar.callback());
  whole->checkpoint.watch.check();
  importance.dataset = std::filesystem::path(text.file()).filename().string();
  const DeferredInterrupt deferred;
  write_importance(importance, output);
  log::info("wrote {}: {} matrices, from {} of {} tokens", output, importance.mean_squares.size(),
            count_of(importance.chunks, "chunk"), corpus.length);
}

}  // namespace infer::cli
