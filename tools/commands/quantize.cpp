// infer quantize: any model that runs, as a smaller GGUF file.
#include <nlohmann/json.hpp>

#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/output_file.h"
#include "base/signals.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "quantize/calibration.h"
#include "quantize/differences.h"
#include "quantize/fit.h"
#include "quantize/importance_file.h"
#include "quantize/merge.h"
#include "quantize/tensor_kinds.h"
#include "tools/commands/commands.h"
#include "tools/files/mmproj_output.h"
#include "tools/files/outputs.h"
#include "tools/flags/quantize_flags.h"
#include "tools/quantize/calibrated_run.h"
#include "tools/terminal/console.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

/// As llama-quantize names it, but never inside a cache.
std::string default_output(const QuantizeFlags& given) {
  const std::string& path = given.model.path;
  const fs::path folder = path == given.model.name ? fs::path(path).parent_path() : fs::path();
  return (folder / str("ggml-model-{}.gguf", given.options.recipe.preset->name)).string();
}

/// A tower is small, and loses much below 8 bits.
std::string tower_type(const Quantizer::Options& options) {
  const EncodingInfo& usual = info(options.recipe.preset->usual);
  return usual.is_float() && !options.budget ? lower_case(usual.name) : "q8_0";
}

void report(const Checkpoint& result, const QuantizeFlags& given, const std::optional<Evaluation>& evaluation) {
  const uint64_t bytes = gguf_bytes(result);
  const double bits = 8.0 * result.tensor_bytes() / result.parameters();
  Json summary = {{"path", given.dry_run ? Json() : Json(given.output)}, {"bytes", bytes}, {"bits_per_weight", bits}};
  std::string text;
  std::map<std::string_view, size_t> counts;
  for (const Tensor& tensor : result.tensors) {
    summary["tensors"][tensor.name] = info(tensor.encoding).name;
    if (!is_matrix(tensor)) continue;
    ++counts[info(tensor.encoding).name];
    if (given.dry_run)
      text += str("{:32}{:>16}  {:8}{:>9}\n", tensor.name, join(tensor.shape, " x "), info(tensor.encoding).name,
                  human_bytes(tensor.bytes()));
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(str("{} {}", count, name));
  text += str("size             {} ({} bytes)\nbits per weight  {:.3f}\nmatrices         {}\n", human_bytes(bytes),
              bytes, bits, join(parts, ", "));
  summary["rescaled"] = result.metadata.contains(kRescaledKey);
  if (result.metadata.contains(kRescaledKey))
    text += "adapters         those of the original do not fit, since the channels were rescaled\n";
  if (evaluation) {
    const Evaluation::Divergence& divergence = *evaluation->divergence;
    summary.update(
        {{"kl_mean", divergence.mean}, {"top1_agreement", divergence.top_agreement}, {"tokens", evaluation->tokens}});
    text += str("KL divergence    {:.5f} on {} held-out tokens\ntop-1 agreement  {:.1f}%\n", divergence.mean,
                evaluation->tokens, 100 * divergence.top_agreement);
  }
  if (!given.dry_run && given.output == kStdout) return;
  given.json ? print_json(summary) : print(text);
}

void write(Quantizer& quantizer, const std::string& path) {
  const DeferredInterrupt deferred;
  ProgressBar bar(ProgressBar::Unit::bytes);
  write_gguf(quantizer.result(), path, bar.callback());
}

}  // namespace

void quantize_command(Flags& flags) {
  QuantizeFlags given(flags);
  if (!flags.parse("infer quantize smollm2-1.7b small.gguf --size 900MB --calibrate text.txt")) return;
  given.finish();
  if (given.importance_path) {
    given.options.importance = read_importance(*given.importance_path);
    given.options.importance_name = fs::path(*given.importance_path).filename().string();
  }
  given.model.fetch();
  if (given.output.empty()) given.output = default_output(given);
  const Model model = given.model.open();
  const auto whole = with_whole_matrices(model);
  if (given.importance_path) refuse_foreign(*given.options.importance, *given.importance_path, *whole);
  if (given.options.will_calibrate) check_for_calibration(model);
  std::optional<MmprojOutput> mmproj;
  if (!given.dry_run) {
    given.model.refuse_as_output(given.output);
    for (const auto& input : {given.importance_path, given.text_path})
      refuse_same_file(input.value_or(""), given.output);
    const auto as_folder = [](const std::string& path) { return fs::weakly_canonical(fs::absolute(path) / ""); };
    if (given.work_folder && as_folder(*given.work_folder) == as_folder(given.output))
      throw UsageError("--work-folder names the output; choose another name");
    refuse_to_replace(given.output, kGgufFile);
    refuse_unwritable(given.output);
    mmproj.emplace(model, given.output, tower_type(given.options));
  }

  if (given.fits) given.options.budget = fitting_budget(*whole, given.machine);
  Machine machine(threads_or_default(given.machine.threads));
  Quantizer quantizer(*whole, given.options, machine);
  quantizer.warn();
  warn_of_omissions(model);
  warn_of_differences(whole->checkpoint.metadata);
  if (!given.dry_run) refuse_without_room(given.output, quantizer.file_bytes());
  std::optional<Evaluation> evaluation;
  const auto write_tower = [&] {
    if (mmproj) mmproj->write();
  };
  if (given.options.will_calibrate) {
    evaluation = write_calibrated(quantizer, model, *whole, given, machine, write_tower);
  } else if (!given.dry_run) {
    write(quantizer, given.output);
    write_tower();
  }
  report(quantizer.outline(), given, evaluation);
}

}  // namespace infer::cli
