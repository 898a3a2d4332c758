// infer batch: answers a file of prompts, and resumes where it stopped.
#include <unistd.h>

#include <filesystem>

#include "api/settings.h"
#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/stopwatch.h"
#include "base/strings.h"
#include "jinja/clock.h"
#include "library/entry.h"
#include "library/facts.h"
#include "library/identity.h"
#include "tools/batch/output_choice.h"
#include "tools/batch/runner.h"
#include "tools/batch/table_header.h"
#include "tools/commands/commands.h"
#include "tools/files/outputs.h"
#include "tools/files/text_files.h"
#include "tools/terminal/progress_bar.h"
#include "tools/terminal/signals.h"

namespace infer::cli {
namespace {

constexpr int kMaxTokens = 2048;
constexpr size_t kMostParallel = 4096;

Shard parse_shard(std::string_view flag, const std::string& text) {
  const std::vector<std::string_view> parts = split(text, '/');
  Shard shard{.count = 0};
  if (parts.size() == 2) {
    parse_value(flag, std::string(parts[0]), shard.index);
    parse_value(flag, std::string(parts[1]), shard.count);
  }
  if (shard.index >= shard.count) throw UsageError("{} takes K/N with K from 0 to N-1, not {}", flag, quote(text));
  return shard;
}

void add_dialect_flags(Flags& flags, CsvDialect& dialect) {
  const auto character_into = [](int& target) {
    return [&target](std::string_view flag, const std::string& text) {
      const std::string_view character = text == "\\t" ? "\t" : std::string_view(text);
      if (character.size() > 1 || character == "\n" || character == "\r")
        throw UsageError("{} takes one ASCII character, not {}", flag, quote(text));
      target = character.empty() ? CsvDialect::kNone : static_cast<uint8_t>(character[0]);
    };
  };
  flags.group("Tables (as in Python's csv module)");
  flags.add_reader("--delimiter CHAR", "Default: the comma, tab, semicolon or bar in the header",
                   character_into(dialect.delimiter));
  flags.add_reader("--quotechar CHAR", R"(Encloses a cell; '' makes quotes plain text ("))",
                   character_into(dialect.quote));
  flags.add_reader("--escapechar CHAR", "Makes the next character plain text. Default: none",
                   character_into(dialect.escape));
}

/// Before the cache's size cuts it.
size_t wanted_context(const Generator& generator, const GenerationFlags& generation) {
  return generation.context_size() != 0 ? generation.context_size() : generator.model.context_length();
}

/// All that shapes the results, but the input and the origin.
Json describe_job(const Generator& generator, const GenerationFlags& generation,
                  const std::optional<std::string>& prompt_template, const Shard& shard) {
  const auto or_null = [](const std::optional<std::string>& text) { return text ? Json(*text) : Json(); };
  const hub::Preset& preset = entry_of(generator.model).preset;
  // The forms of 16 bits differ no more than instruction sets do, which a batch may change too.
  const auto stored_type = [](const std::string& type) { return type == "auto" ? "f16" : type; };
  const std::string key_type = stored_type(generator.chat.options().cache_type);
  const std::string value_type = stored_type(generator.chat.options().value_cache_type);
  Json job = {{"model", identity_of(checkpoint_of(generator.model))},
              {"shard", str("{}/{}", shard.index, shard.count)},
              {"prompt_template", or_null(prompt_template)},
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
  if (fresh.isa != earlier.isa) {
    log::warning("this run began on {} and goes on with {}, whose answers may differ a little", earlier.isa, fresh.isa);
  }
  return earlier;
}

/// Counts the shard's records among the first `most`, if the input is a file and so can be read twice.
uint64_t count_records(const std::string& path, const std::string& encoding, const InputOptions& options,
                       const Shard& shard, size_t most) {
  if (path == "-" || !std::filesystem::is_regular_file(path)) return ProgressBar::kUnknown;
  TextReader reader(path, TextReader::Form::prose, encoding);
  const Records records = read_records(reader, options);
  uint64_t count = 0;
  for (size_t position = 0; position < most && records(); ++position) count += shard.has(position) ? 1 : 0;
  return count;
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
  std::optional<std::string> input;
  std::string output = "-";
  std::string output_format = "auto";
  std::string encoding;
  InputOptions reading;
  std::optional<std::string> prompt_template;
  bool overwrite = false;
  BatchRunner::Plan plan{.parallel = 16};
  GenerationFlags generation(flags, {.max_tokens = kMaxTokens, .keeps_prompts = false});
  flags.add("-i,--input FILE", input, "A prompt a line, JSONL, OpenAI's batch format, CSV or TSV. Default: stdin");
  flags.add("-o,--output FILE", output, "Answers in input order. The same command resumes it. Default: stdout");
  flags.add_choice("--output-format auto|jsonl|csv|tsv", output_format,
                   "Default: a table for .csv and .tsv, or else JSONL");
  flags.add_choice("--input-format auto|text|jsonl|csv|tsv", reading.format, "Default: by the name and the first line");
  add_encoding_flag(flags, encoding);
  flags.add("--prompt-template TEXT", prompt_template,
            "Makes each prompt of a record's fields, which are then only data: 'Classify: {{ text }}'");
  flags.add("--parallel,-np N", plan.parallel, "Sequences at once (16)");
  flags.add_reader("--shard K/N", "Answer only every Nth record, starting with number K from 0",
                   [&](auto flag, const std::string& text) { plan.shard = parse_shard(flag, text); });
  flags.add("--overwrite", overwrite, "Start again, whatever the output holds");
  generation.add_raw_flag(flags);
  add_dialect_flags(flags, reading.dialect);
  if (!flags.parse(
          "infer batch -m smollm2-360m -i reviews.csv -o labels.jsonl --prompt-template 'Classify: {{ text }}'"))
    return;
  if (plan.parallel == 0 || plan.parallel > kMostParallel)
    throw UsageError("--parallel takes a number from 1 to {}", kMostParallel);
  if (!input && isatty(STDIN_FILENO) != 0) throw UsageError("no prompts were given; use -i FILE, or a pipe");
  const std::string path = input.value_or("-");
  output = output_named(output);
  std::optional<OutputTable> table = wanted_table(output_format, output);
  const PromptMaker prompts(prompt_template);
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

  // A form that is in doubt shows in the first records, so a file is refused before anything is written.
  const bool shows_progress = ProgressBar(ProgressBar::Unit::items).is_shown();
  const uint64_t count =
      count_records(path, encoding, reading, plan.shard, shows_progress ? SIZE_MAX : kMostLinesAbove + 1);
  if (shows_progress) plan.lines = count;
  reading.note = [](std::string_view note) { log::info("note: {}", note); };
  if (table) reading.on_header = [&](const std::vector<std::string>& names) { table->inputs = names; };
  Records records = read_records(reader, reading);
  Generator generator = generation.open(encoding);
  generator.check();
  if (table) {
    table->add_keys_of(generation.format());
    add_columns(*table, path, encoding, reading, records);
  }

  Journal journal(output, describe_job(generator, generation, prompt_template, plan.shard), table, overwrite);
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
    if (runner.tally().resumed > 0) log::info("resuming after {}", count_of(runner.tally().resumed, "record"));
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
