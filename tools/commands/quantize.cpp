// infer quantize: any model that runs, as a smaller GGUF file.
#include <nlohmann/json.hpp>

#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/output_file.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "quantize/calibration.h"
#include "quantize/corpus.h"
#include "quantize/differences.h"
#include "quantize/evaluation.h"
#include "quantize/importance_file.h"
#include "quantize/merge.h"
#include "quantize/tensor_kinds.h"
#include "tools/commands/commands.h"
#include "tools/files/mmproj_output.h"
#include "tools/files/outputs.h"
#include "tools/files/text_files.h"
#include "tools/flags/quantize_flags.h"
#include "tools/terminal/console.h"
#include "tools/terminal/progress_bar.h"
#include "tools/terminal/signals.h"

namespace infer::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkTokens = 512;
/// Calibrating on fewer tokens than this draws a warning.
constexpr size_t kFewTokens = 4096;

/// As llama-quantize names it, but never inside a cache.
std::string default_output(const QuantizeFlags& given) {
  const std::string& path = given.model.path;
  const fs::path folder = path == given.model.name ? fs::path(path).parent_path() : fs::path();
  return folder / str("ggml-model-{}.gguf", given.options.recipe.preset->name);
}

/// A tower is small, and loses much below 8 bits.
std::string tower_type(const Quantizer::Options& options) {
  const EncodingInfo& usual = info(options.recipe.preset->usual);
  return usual.is_float() && !options.budget ? lower_case(usual.name) : "q8_0";
}

Corpus calibration_text(const Model& model, const QuantizeFlags& given, const EngineOptions& options,
                        const Progress& progress) {
  if (given.text_path->empty()) return generate_corpus(model, options.context_size, given.chunks, options, progress);
  const std::string text = read_prose(*given.text_path, given.text_encoding);
  Corpus corpus = cut_up(model, text, options.context_size, given.chunks, true);
  if (corpus.chunks().count() < 2) {
    throw Error("{} has {} tokens, and calibrating needs at least {}; with no file, the model writes its own text",
                *given.text_path, model.tokenize(text).size(), 2 * corpus.length);
  }
  if (corpus.tokens.size() < kFewTokens && corpus.chunks().count() < given.chunks) {
    log::warning("{} has only {} tokens; {} would give a better model", *given.text_path, corpus.tokens.size(),
                 given.chunks * corpus.length);
  }
  return corpus;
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

/// Numbers the phases, so that the time left is not taken for that of the whole run.
Progress in_phases(ProgressBar& bar, int count) {
  const auto seen = std::make_shared<std::set<std::string, std::less<>>>();
  return [&bar, count, seen](std::string_view what, uint64_t done, uint64_t total) {
    if (total > 0) seen->emplace(what);
    bar.update(str("{} ({} of {})", what, seen->size(), count), done, total);
  };
}

/// Gives nothing if the file was not measured.
std::optional<Evaluation> write_calibrated(Quantizer& quantizer, const Model& model, const QuantizeFlags& given,
                                           size_t threads) {
  const EngineOptions options{.context_size = std::min(kChunkTokens, model.context_length()),
                              .threads = threads,
                              .device = "cpu",
                              .fills_cache = false};
  const bool phases[] = {given.text_path->empty(),         quantizer.rescales(), true,
                         given.options.budget.has_value(), !given.dry_run,       !given.dry_run};
  ProgressBar bar(ProgressBar::Unit::share);
  const Progress progress = in_phases(bar, std::ranges::count(phases, true));
  Corpus corpus = calibration_text(model, given, options, progress);
  const Corpus held_out = corpus.hold_out();
  quantizer.calibrate(corpus, progress);
  if (given.dry_run) return std::nullopt;

  const DeferredInterrupt deferred;
  write_gguf(quantizer.result(), given.output, progress);
  if (given.output == kStdout || !fs::is_regular_file(given.output)) return std::nullopt;
  try {
    Engine reference(model, options);
    Engine engine(Model(given.output), options);
    return evaluate(engine, &reference, held_out.chunks(), progress);
  } catch (const Interrupted&) {
    bar.erase();
    log::warning("{} is complete, and only its measuring was stopped", given.output);
    return std::nullopt;
  }
}

}  // namespace

void quantize_command(Flags& flags) {
  QuantizeFlags given(flags);
  given.model.add_mmproj_flags(flags);
  if (!flags.parse("infer quantize smollm2-1.7b small.gguf --size 900MB --calibrate text.txt")) return;
  given.finish();
  if (given.importance_path) {
    given.options.importance = read_importance(*given.importance_path);
    given.options.importance_name = fs::path(*given.importance_path).filename();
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
    refuse_to_replace(given.output, kGgufFile);
    refuse_unwritable(given.output);
    mmproj.emplace(model, given.output, tower_type(given.options));
  }

  Machine machine(threads_or_default(given.threads));
  Quantizer quantizer(*whole, given.options, machine);
  warn_of_omissions(model);
  warn_of_differences(whole->checkpoint.metadata);
  if (!given.dry_run) refuse_without_room(given.output, quantizer.file_bytes());
  std::optional<Evaluation> evaluation;
  if (given.options.will_calibrate && (!given.dry_run || given.options.budget)) {
    evaluation = write_calibrated(quantizer, model, given, machine.pool.size());
  } else if (!given.dry_run) {
    write(quantizer, given.output);
  }
  if (mmproj) mmproj->write();
  report(quantizer.outline(), given, evaluation);
}

}  // namespace infer::cli
