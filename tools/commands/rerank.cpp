// infer rerank: documents in the order of their relevance to a query.
#include "api/embeddings/embeddings.h"
#include "base/error.h"
#include "base/log.h"
#include "base/signals.h"
#include "jinja/clock.h"
#include "tools/batch/input_flags.h"
#include "tools/batch/record_texts.h"
#include "tools/commands/commands.h"
#include "tools/flags/embedder_flags.h"
#include "tools/terminal/console.h"
#include "tools/terminal/progress_bar.h"

namespace infer::cli {
namespace {

struct Documents {
  std::vector<std::string> ids;  ///< as JSON
  std::vector<std::string> texts;
  std::vector<PreparedText> pairs;
};

/// An order without some document would mislead, so a bad one ends the run.
Documents read_documents(const Records& records, const PromptMaker& prompts,
                         const std::function<PreparedText(const std::string&)>& prepare, const char* place) {
  const int64_t clock = jinja::Clock(std::nullopt).shown_seconds();
  Documents documents;
  while (const std::optional<Record> record = records()) {
    try {
      documents.ids.push_back(Label(*record, documents.ids.size(), std::nullopt).id);
      documents.pairs.push_back(prepare(documents.texts.emplace_back(text_of(*record, prompts, clock))));
    } catch (const Error& error) {
      throw Error("{} {}: {}", place, record->line, error.what());
    } catch (const UsageError& error) {
      throw Error("{} {}: {}", place, record->line, error.what());
    }
  }
  return documents;
}

std::vector<float> scores_of(std::span<const PreparedText> pairs, Embedder& embedder) {
  constexpr size_t kAtOnce = 32;
  const DeferredInterrupt deferred;
  ProgressBar bar(ProgressBar::Unit::items);
  std::vector<float> scores;
  while (scores.size() < pairs.size()) {
    const auto some = pairs.subspan(scores.size(), std::min(kAtOnce, pairs.size() - scores.size()));
    std::ranges::copy(embedder.score(some, interrupt_flag()), std::back_inserter(scores));
    check_interrupt();
    bar.update("documents", scores.size(), pairs.size());
  }
  return scores;
}

}  // namespace

void rerank_command(Flags& flags) {
  std::optional<std::string> query;
  std::optional<std::string> words;
  std::vector<std::string> texts;
  size_t top = SIZE_MAX;
  EmbedderFlags given(flags);
  flags.add("-p,--prompt,--query TEXT", query, "The query");
  flags.add_text(words);
  flags.add("-d,--document TEXT", texts, "A document. Repeatable");
  InputFlags input(flags, "-i,--input,-f,--file FILE", "A document a line, JSONL, CSV or TSV. Default: stdin");
  flags.add("--top,--top-n N", top, "Print only the best N");
  add_table_flags(flags, input.reading.dialect);
  if (!flags.parse(
          R"(infer rerank -m cross-encoder/ms-marco-MiniLM-L6-v2 -p "Why is the sea salty?" -i notes.txt --top 3)"))
    return;
  if (query && words) throw UsageError("the query was given twice; each document needs its own -d");
  if (!query) query = words;
  if (!query || query->empty()) throw UsageError("no query was given; use -p TEXT");
  if (!texts.empty() && input.is_given()) throw UsageError("give the documents with -d or with -i, not with both");
  const PromptMaker prompts(input.prompt_template);
  input.reading.fields = prompts.fields_as_data();
  input.reading.note = [](std::string_view note) { log::info("note: {}", note); };
  TextReader reader(texts.empty() ? input.path("documents") : "/dev/null", TextReader::Form::prose, input.encoding);

  given.source.fetch();
  Embedder embedder(given.open(), given.options);
  const auto prepare = [&](const std::string& document) {
    return embedder.prepare_pair(*query, document, given.truncates);
  };
  prepare("");  // for what would fail every document
  const Documents documents = texts.empty()
                                  ? read_documents(read_records(reader, input.reading), prompts, prepare, "line")
                                  : read_documents(records_of(texts, prompts.fields()), prompts, prepare, "document");
  const std::vector<float> scores = scores_of(documents.pairs, embedder);
  std::vector<size_t> order = api::best_first(scores);
  order.resize(std::min(top, order.size()));
  for (const size_t number : order)
    print(str(R"({{"id":{},"score":{},"text":{}}})"
              "\n",
              documents.ids[number], scores[number], dump_json(documents.texts[number])));
  if (const size_t cut = std::ranges::count_if(documents.pairs, &PreparedText::is_truncated); cut > 0)
    log::warning("{} of the documents were cut to {} tokens with the query", cut, embedder.options().context_size);
}

}  // namespace infer::cli
