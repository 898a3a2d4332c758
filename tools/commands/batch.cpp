// infer batch: answers a file of prompts, and resumes where it stopped.
#include <filesystem>

#include "api/settings.h"
#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "base/strings.h"
#include "jinja/clock.h"
#include "library/entry.h"
#include "library/facts.h"
#include "library/identity.h"
#include "tools/batch/input_flags.h"
#include "tools/batch/output_choice.h"
#include "tools/batch/runner.h"
#include "tools/commands/commands.h"
#include "tools/files/outputs.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {
namespace {

constexpr int kMaxTokens = 2048;
constexpr size_t kMostParallel = 4096;

/// Before the cache's size cuts it.
size_t wanted_context(const Generator& generator, const GenerationFlags& generation) {
  return generation.context_size() != 0 ? generation.context_size() : generator.model.context_length();
}

/// All that shapes the results, but the input and the origin.
Json describe_job(const Generator& generator, const GenerationFlags& generation, const InputFlags& input,
                  const ImageField& images) {
  const auto or_null = [](const std::optional<std::string>& text) { return text ? Json(*text) : Json(); };
  const hub::Preset& preset = entry_of(generator.model).preset;
  // The forms of 16 bits differ no more than instruction sets do, which a batch may change too.
  const auto stored_type = [](const std::string& type) { return type == "auto" ? "f16" : type; };
  const std::string key_type = stored_type(generator.chat.options().cache_type);
  const std::string value_type = stored_type(generator.chat.options().value_cache_type);
  Json job = {{"model", identity_of(checkpoint_of(generator.model))},
              {"shard", str("{}/{}", input.shard.index, input.shard.count)},
              {"prompt_template", or_null(input.prompt_template)},
              {"raw", !generator.uses_template},
              {"system", or_null(generator.system())},
              {"model_system", preset.system},
              {"model_messages", preset.messages},
              {"chat_template", generation.chat_options().chat_template},
              {"chat_template_kwargs", generation.chat_options().variables},
              {"context_size", wanted_context(generator, generation)},
              {"cache_type", key_type == value_type ? key_type : str("{} and {}", key_type, value_type)}};
  // Unless they are used, these are null, as in a state that lacks them.
  const AnswerFormat& format = generation.format();
  job["json_schema"] = format.kind == AnswerFormat::Kind::json_schema ? Json(format.source) : Json();
  job["grammar"] = format.kind == AnswerFormat::Kind::grammar ? Json(format.source) : Json();
  job["image_field"] = or_null(images.name);
  const size_t image_tokens = generation.chat_options().max_image_tokens;
  job["image_max_tokens"] = image_tokens != 0 ? Json(image_tokens) : Json();
  const Checkpoint* tower = tower_of(generator.model);
  job["vision_tower"] = tower != nullptr ? Json(identity_of(*tower)) : Json();
  job["lora"] = nullptr;
  for (size_t i = 0; const std::string& identity : adapter_identities(generator.model)) {
    job["lora"].push_back({identity, i < generator.adapters.size() ? generator.adapters[i].short_name : ""});
    ++i;
  }
  job.update(api::by_name(generator.request));
  job.erase("seed");
  return job;
}

/// A resumed run keeps its seed and its clock, unless others are asked for.
Origin choose_origin(const Journal& journal, const Generator& generator, bool has_seed) {
  const jinja::Clock clock(std::nullopt);
  const EngineOptions& options = generator.chat.options();
  Origin fresh = {generator.request.sampling.seed, clock.seconds(), clock.shown_seconds(),
                  options.gpu_layers.value_or(0) > 0 && options.device != "cpu" ? options.device : options.isa};
  if (!journal.earlier()) return fresh;
  const Origin& earlier = journal.earlier()->origin;
  if (has_seed && fresh.seed != earlier.seed) journal.refuse(str("was written with the seed {}", earlier.seed));
  if (clock.is_fixed() && fresh.clock != earlier.clock) journal.refuse("was written with another SOURCE_DATE_EPOCH");
  return journal.origin_after(fresh);
}

void summarize(const Tally& tally, const Origin& origin, double seconds) {
  if (tally.cut_off > 0) log::warning("{} of the answers were cut off by -n or a full context", tally.cut_off);
  log::info("{}{} in {}; prompts: {}, {} of them from the cache; answers: {} at {:.1f}/s; seed {}",
            count_of(tally.lines, "record"), tally.resumed > 0 ? str(" ({} from before)", tally.resumed) : "",
            human_duration(seconds), count_of(tally.prompt_tokens, "token"), tally.reused_tokens,
            count_of(tally.completion_tokens, "token"), tally.completion_tokens / seconds, origin.seed);
}

}  // namespace

void batch_command(Flags& flags) {
  std::string output = "-";
  std::string output_format = "auto";
  ImageField images;
  bool overwrite = false;
  BatchRunner::Plan plan{.parallel = 16};
  GenerationFlags generation(flags, {.max_tokens = kMaxTokens, .keeps_prompts = false});
  InputFlags input(flags, "-i,--input FILE",
                   "A prompt a line, JSONL, OpenAI's batch format, CSV or TSV. Default: stdin");
  flags.add("--image-field NAME", images.name,
            "The field with a record's images. Default, without a template: image or images");
  flags.add("-o,--output FILE", output, "Answers in input order. The same command resumes it. Default: stdout");
  flags.add_choice("--output-format auto|jsonl|csv|tsv", output_format,
                   "Default: a table for .csv and .tsv, or else JSONL");
  flags.add("--parallel,-np N", plan.parallel, "Sequences at once (16)");
  input.add_shard_flag(flags);
  flags.add("--overwrite", overwrite, "Start again, whatever the output holds");
  generation.add_raw_flag(flags);
  add_table_flags(flags, input.reading.dialect);
  if (!flags.parse(
          "infer batch -m smollm2-360m -i reviews.csv -o labels.jsonl --prompt-template 'Classify: {{ text }}'"))
    return;
  if (plan.parallel == 0 || plan.parallel > kMostParallel)
    throw UsageError("--parallel takes a number from 1 to {}", kMostParallel);
  const std::string path = input.path("prompts");
  const std::string& encoding = input.encoding;
  InputOptions& reading = input.reading;
  plan.shard = input.shard;
  if (std::error_code absent; std::filesystem::is_regular_file(path, absent))
    images.folder = std::filesystem::path(path).parent_path().string();
  output = output_named(output);
  std::optional<OutputTable> table = wanted_table(output_format, output);
  const PromptMaker prompts(input.prompt_template, images);
  reading.fields = prompts.fields();
  InputWatch input_watch(path);
  TextReader reader(path, TextReader::Form::prose, encoding);
  generation.prepare();
  if (output != kStdout) {
    for (const std::string& written : {output, Journal::state_path(output)}) {
      refuse_same_file(path, written);
      generation.refuse_as_output(written);
    }
  }

  plan.lines = input.look_ahead(path);
  reading.note = [](std::string_view note) { log::info("note: {}", note); };
  if (table) reading.on_header = [&](const std::vector<std::string>& names) { table->inputs = names; };
  Records records = read_records(reader, reading);
  Generator generator = generation.open(encoding);
  generator.check();
  if (table) {
    table->add_keys_of(generation.format());
    add_columns(*table, path, encoding, reading, records);
  }

  Journal journal(output, describe_job(generator, generation, input, images), {table}, overwrite);
  if (const std::optional<OutputTable>& kept = journal.lines().table;
      (table ? table->delimiter : "") != (kept ? kept->delimiter : "")) {
    if (output_format != "auto") journal.refuse("was written in another format");
    log::warning("{} was begun as {}, and goes on so; --overwrite starts again", output,
                 kept ? "a table" : "JSON lines");
  }
  plan.origin = choose_origin(journal, generator, generation.has_seed());
  if (plan.shard.count > 1 && !generation.has_seed()) log::info("note: without -s, each shard has a seed of its own");
  const Stopwatch stopwatch;
  const DeferredInterrupt deferred;
  Tally tally;
  try {
    BatchRunner runner(generator, prompts, std::move(records), input_watch, journal, plan);
    runner.resume();
    reader.while_waiting([&] { return runner.advance(); });
    runner.run();
    tally = runner.tally();
  } catch (const Interrupted&) {
    if (journal.keeps_state()) log::info("interrupted; {}", journal.advice());
    throw;
  }
  if (const size_t held = generator.chat.options().context_size;
      tally.longest >= held && held < wanted_context(generator, generation)) {
    log::warning("the cache holds only {} tokens, which cut some answers short; raise --cache-size", held);
  }
  summarize(tally, plan.origin, stopwatch.seconds());
  if (tally.failed > 0)
    throw Error("{} of {} failed; their lines have an `error`", tally.failed, count_of(tally.lines, "record"));
}

}  // namespace infer::cli
