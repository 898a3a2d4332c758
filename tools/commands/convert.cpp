// infer convert: any model that runs, as one GGUF file.
#include "quantize/convert.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "quantize/differences.h"
#include "quantize/merge.h"
#include "quantize/presets.h"
#include "tools/commands/commands.h"
#include "tools/files/mmproj_output.h"
#include "tools/files/outputs.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {

void convert_command(Flags& flags) {
  ModelSource source;
  std::string output;
  std::string type;
  flags.add("IN", source.name, kModelHelp);
  flags.add("OUT.gguf", output, "The file to write");
  flags.add_choice("--type,--outtype f16|bf16|f32|q8_0", type, "For the matrices. Default: as they are");
  source.add_adapter_flag(flags, "Merge this LoRA adapter into the weights. Repeatable");
  source.add_mmproj_flags(flags);
  if (!flags.parse("infer convert smollm2-360m smollm2.gguf --type q8_0")) return;
  if (std::ranges::any_of(presets(),
                          [&](const Preset& preset) { return lower_case(preset.name) == lower_case(output); }))
    throw UsageError("{} is a type, not a file to write; see --type, and `infer quantize`", output);
  output = output_named(output);

  const Model model = source.fetch().open();  // so that only a model that runs is written
  source.refuse_as_output(output);
  refuse_to_replace(output, kGgufFile);
  const Checkpoint result = converted(merged(model), type, merged_encodings(model));
  const MmprojOutput mmproj(model, output, type);
  warn_of_omissions(model);
  warn_of_differences(result.metadata);

  const DeferredInterrupt deferred;
  ProgressBar bar(ProgressBar::Unit::bytes);
  write_gguf(result, output, bar.callback());
  log::info("wrote {}: {} of weights", output, human_bytes(result.tensor_bytes()));
  mmproj.write();
}

}  // namespace infer::cli
