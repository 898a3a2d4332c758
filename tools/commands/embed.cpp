// infer embed: a vector for each text, resuming where it stopped.
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/signals.h"
#include "base/strings.h"
#include "jinja/clock.h"
#include "library/facts.h"
#include "library/identity.h"
#include "tools/batch/input_flags.h"
#include "tools/batch/record_texts.h"
#include "tools/batch/vector_runner.h"
#include "tools/commands/commands.h"
#include "tools/files/outputs.h"
#include "tools/flags/embedder_flags.h"

namespace infer::cli {
namespace {

bool wants_npy(const std::string& format, const std::string& output) {
  const std::string extension = lower_case(std::filesystem::path(output).extension().string());
  for (const char* other : {".csv", ".tsv", ".npz", ".parquet"}) {
    if (format == "auto" && extension == other)
      throw UsageError("embeddings are written as .jsonl or .npy, not as {}", other);
  }
  const bool is_npy = format == "npy" || (format == "auto" && extension == ".npy");
  if (std::error_code absent; is_npy && (output == kStdout || (std::filesystem::exists(output, absent) &&
                                                               !std::filesystem::is_regular_file(output, absent))))
    throw UsageError("a NumPy file's header is written last, so -o must name a file");
  return is_npy;
}

/// All that shapes the results, but the input.
Json describe_vectors(const Model& model, const Embedder& embedder, const InputFlags& input,
                      const VectorRunner::Plan& plan, bool is_npy) {
  const auto or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
  return {{"model", identity_of(checkpoint_of(model))},
          {"output_format", is_npy ? "npy" : "jsonl"},
          {"shard", str("{}/{}", input.shard.index, input.shard.count)},
          {"prompt_template", or_null(input.prompt_template)},
          {"prompt_name", or_null(plan.text.prompt_name)},
          {"truncate", plan.text.truncates},
          {"dimensions", plan.vector.dimensions},
          {"normalize", or_null(plan.vector.normalizes)},
          {"context_size", embedder.options().context_size}};
}

Origin origin_of(const Journal& journal, const EngineOptions& options) {
  const jinja::Clock clock(std::nullopt);
  return journal.origin_after(
      {0, clock.seconds(), clock.shown_seconds(), options.device == "cpu" ? options.isa : options.device});
}

/// Before a fault of the input is thrown, the records before it are answered.
void embed_all(Feed& feed, InputWatch& watch, VectorRunner& runner) {
  while (true) {
    std::optional<Feed::Next> next;
    try {
      next = feed.take();
      watch.check();
    } catch (const Error&) {
      runner.flush();
      watch.check_content();  // a change would explain any other fault
      throw;
    }
    if (!next) break;
    runner.add(*next);
  }
  runner.flush();
}

}  // namespace

void embed_command(Flags& flags) {
  std::vector<std::string> texts;
  std::optional<std::string> words;
  std::string output = "-";
  std::string output_format = "auto";
  std::string normalize = "auto";
  bool overwrite = false;
  VectorRunner::Plan plan{};
  EmbedderFlags given(flags);
  flags.add("-p,--prompt TEXT", texts, "A text to embed. Repeatable");
  flags.add_text(words);
  InputFlags input(flags, "-i,--input,-f,--file FILE",
                   "A text a line, JSONL, OpenAI's batch format, CSV or TSV. Default: stdin");
  flags.add("-o,--output FILE", output, "Vectors in input order. The same command resumes it. Default: stdout");
  flags.add_choice("--output-format auto|jsonl|npy", output_format, "Default: NumPy's for .npy, or else JSONL");
  flags.add("--prompt-name NAME", plan.text.prompt_name,
            "Put one of the model's own prompts, such as query, before each text");
  flags.add("--dimensions N", plan.vector.dimensions, "Keep only the first N numbers of a vector");
  flags.add_choice("--normalize auto|on|off", normalize,
                   "Scale each vector to a length of one. Default: as the model does");
  input.add_shard_flag(flags);
  flags.add("--overwrite", overwrite, "Start again, whatever the output holds");
  add_table_flags(flags, input.reading.dialect);
  if (!flags.parse("infer embed -m sentence-transformers/all-MiniLM-L6-v2 -i notes.txt -o notes.npy")) return;
  if (words) texts.push_back(*words);
  if (!texts.empty() && input.is_given()) throw UsageError("give the texts with -p or with -i, not with both");
  plan.text.truncates = given.truncates;
  if (normalize != "auto") plan.vector.normalizes = normalize == "on";
  output = output_named(output);
  const bool is_npy = wants_npy(output_format, output);
  const PromptMaker prompts(input.prompt_template);
  input.reading.fields = prompts.fields_as_data();

  const std::string path = texts.empty() ? input.path("texts") : "/dev/null";
  InputWatch watch(path);
  TextReader reader(path, TextReader::Form::prose, input.encoding);
  given.source.fetch();
  if (output != kStdout) {
    for (const std::string& written : {output, Journal::state_path(output)}) {
      if (texts.empty()) refuse_same_file(path, written);
      given.source.refuse_as_output(written);
    }
  }
  plan.lines = texts.empty() ? input.look_ahead(path) : texts.size();
  input.reading.note = [](std::string_view note) { log::info("note: {}", note); };
  Feed feed(texts.empty() ? read_records(reader, input.reading) : records_of(texts, prompts.fields()), input.shard);
  const Model model = given.open();
  Embedder embedder(model, given.options);
  embedder.check(plan.vector, plan.text);

  const size_t columns = plan.vector.dimensions != 0 ? plan.vector.dimensions : embedder.dimensions();
  Journal journal(output, describe_vectors(model, embedder, input, plan, is_npy), {.columns = is_npy ? columns : 0},
                  overwrite);
  plan.model = given.source.name;
  plan.origin = origin_of(journal, embedder.options());
  const Stopwatch stopwatch;
  const DeferredInterrupt deferred;
  Feed::Resumed resumed;
  VectorRunner::Counts counts;
  try {
    resumed = feed.resume(journal, plan.origin, prompts.fields(), false);
    VectorRunner runner(embedder, prompts, journal, plan, resumed);
    reader.while_waiting([&] { return runner.flush(); });
    embed_all(feed, watch, runner);
    journal.finish();
    watch.check_content();
    counts = runner.counts();
  } catch (const Interrupted&) {
    if (journal.keeps_state()) log::info("interrupted; {}", journal.advice());
    throw;
  }
  if (counts.truncated > 0)
    log::warning("{} of the texts were cut to {} tokens", counts.truncated, embedder.options().context_size);
  log::info("{}{} in {}; {} at {:.0f}/s", count_of(counts.lines, "record"),
            resumed.lines > 0 ? str(" ({} from before)", resumed.lines) : "", human_duration(stopwatch.seconds()),
            count_of(counts.tokens, "token"), counts.tokens / stopwatch.seconds());
  if (counts.failed > 0)
    throw Error("{} of {} failed; their {}", counts.failed, count_of(counts.lines, "record"),
                is_npy ? "rows are NaN" : "lines have an `error`");
}

}  // namespace infer::cli
