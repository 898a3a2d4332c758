// infer perplexity: how well a model predicts a text, or matches another model.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/machine.h"
#include "library/facts.h"
#include "quantize/evaluation.h"
#include "tools/commands/commands.h"
#include "tools/flags/chunk_flags.h"
#include "tools/flags/machine_flags.h"
#include "tools/flags/model_source.h"
#include "tools/terminal/console.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {
namespace {

Engine reference_engine(const std::string& name, const Model& model, const EngineOptions& options,
                        const Residence& residence, bool on_cpu) {
  const Model reference = made_resident(ModelSource(name).fetch().open_to_run(), residence, options);
  if (!same_vocabulary(reference, model)) {
    throw Error("the reference {} has another vocabulary, so its predictions cannot be compared", name);
  }
  if (on_cpu) {
    warn_if_memory_is_short("the model with its reference", bytes_to_read(model) + bytes_to_read(reference));
  }
  return Engine(reference, options);
}

}  // namespace

void perplexity_command(Flags& flags) {
  ModelSource source;
  std::string reference_name;
  std::string reference_cache;
  bool json = false;
  EngineOptions options = {.fills_cache = false};
  Residence residence;
  add_model_flag(flags, source.name);
  source.add_adapter_flag(flags, "A LoRA adapter for the model, not for the reference. Repeatable");
  ChunkFlags text(flags);
  flags.add("--reference MODEL", reference_name, "Add the KL divergence from this model, and their top-1 agreement");
  flags.add_choice("--reference-cache-type auto|f16|q8_0|q4_0|f32", reference_cache, "Default: as the model's");
  flags.add("--json", json, "Print one JSON object");
  add_machine_flags(flags, options, residence);
  if (!flags.parse("infer perplexity -m small.gguf --reference float.gguf -f text.txt")) return;
  text.check();
  if (!reference_cache.empty() && reference_name.empty()) throw UsageError("--reference-cache-type needs --reference");

  const Model model = made_resident(source.fetch().open_to_run(), residence, options);
  const Corpus corpus = text.read(model);
  options.context_size = corpus.length;
  options.round_to_bf16 = reference_name.empty();  // that rounding would count as a difference between the weights
  Engine engine(model, options);
  std::optional<Engine> reference;
  if (!reference_cache.empty()) options.value_cache_type = options.cache_type = reference_cache;
  if (!reference_name.empty())
    reference = reference_engine(reference_name, model, options, residence, engine.options().device == "cpu");

  ProgressBar bar(ProgressBar::Unit::items);
  const Evaluation evaluation = evaluate(engine, reference ? &*reference : nullptr, corpus.chunks(), bar.callback());
  Json result = {
      {"perplexity", evaluation.perplexity}, {"tokens", evaluation.tokens}, {"chunks", corpus.chunks().count()}};
  if (const auto& divergence = evaluation.divergence) {
    result.update({{"kl_mean", divergence->mean},
                   {"kl_p99", divergence->percentile_99},
                   {"top1_agreement", divergence->top_agreement}});
  }
  if (json) return print_json(result);
  for (const auto& [key, value] : result.items()) print(str("{:16}{:.7g}\n", key, value.get<double>()));
}

}  // namespace infer::cli
