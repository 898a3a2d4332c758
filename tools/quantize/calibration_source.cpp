#include "tools/quantize/calibration_source.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/strings.h"
#include "chat/planner.h"
#include "library/facts.h"
#include "tools/batch/requests.h"
#include "tools/files/text_files.h"

namespace infer::cli {
namespace {

/// Calibrating on fewer tokens than this draws a warning.
constexpr size_t kFewTokens = 4096;

struct BuiltinFile {
  std::string_view name, text;
};

constexpr BuiltinFile kBuiltinFiles[] = {
#include "calibration.inc"
};

std::vector<Json> builtin_lines(std::string_view name) {
  std::vector<Json> values;
  for (const std::string_view line :
       split(trimmed(std::ranges::find(kBuiltinFiles, name, &BuiltinFile::name)->text), '\n'))
    values.push_back(parse_json(line, name));
  return values;
}

/// Nothing if the record has none that the model can take.
std::optional<ChatRequest> conversation_in(const Record& record, const Model& model) {
  const std::optional<Example> example = example_in(record);
  if (!example) return std::nullopt;
  const Record& asked = example->request;
  const Json& body = is_openai_request(asked.fields) ? asked.fields["body"] : asked.fields;
  if (!takes_messages(model) && (body.size() > 1 || !body.contains("prompt") || !example->answer.empty()))
    return std::nullopt;
  const ChatRequest defaults;
  const std::vector<api::NamedAdapter> adapters;
  ChatRequest request =
      PromptMaker(std::nullopt)
          .request_for(asked, Label(asked, 0, std::nullopt), {}, {model, defaults, adapters, takes_messages(model)})
          .chat;
  if (!example->answer.empty() && !request.prompt)
    request.messages.push_back({Role::assistant, {Text{example->answer}}});
  return request;
}

CorpusPlan default_plan(const Model& model, size_t length, size_t chunks) {
  CorpusPlan plan = {.length = length, .chunks = chunks};
  for (const Json& fields : builtin_lines("conversations.jsonl")) {
    if (std::optional<ChatRequest> request = conversation_in({plan.conversations.size() + 1, fields}, model))
      plan.conversations.push_back(std::move(*request));
  }
  for (const Json& opening : builtin_lines("openings.jsonl")) plan.openings.push_back(opening.get<std::string>());
  return plan;
}

/// It has no more chunks than they could fill.
CorpusPlan plan_for(std::span<const Record> records, const std::string& name, const Model& model, size_t length,
                    size_t chunks) {
  const chat::Planner planner(model, {});
  CorpusPlan plan = {.length = length};
  size_t tokens = 0;
  for (const Record& record : records) {
    try {
      std::optional<ChatRequest> request = conversation_in(record, model);
      if (!request) continue;
      tokens += planner.plan(*request)->request.prompt.size() + (is_answered(*request) ? 0 : length);
      plan.conversations.push_back(std::move(*request));
    } catch (const std::exception& fault) {
      throw Error("{}, line {}: {}", name, record.line, fault.what());
    }
  }
  plan.chunks = std::min(chunks, divide_up(tokens, length));
  return plan;
}

}  // namespace

CalibrationSource read_calibration_source(const Model& model, const std::string& path, const TextForm& form,
                                          size_t length, size_t chunks) {
  if (path.empty()) return default_plan(model, length, chunks);
  refuse_short_chunks(length);
  TextReader reader(path, TextReader::Form::prose, form.encoding);
  std::string text;
  if (const std::optional<std::vector<Record>> records = read_data_set(reader, form)) {
    CorpusPlan plan = plan_for(*records, reader.name(), model, length, chunks);
    if (const size_t count = plan.conversations.size(); count > 0) {
      if (count < records->size())
        log::warning("{} with no conversation will be left out", count_of(records->size() - count, "record"));
      return plan;
    }
    log::info("{} has no conversations for this model, so its fields are read as plain text", reader.name());
    for (const Record& record : *records) text += plain_text_in(record.fields) + "\n";
  } else {
    text = read_prose(reader);
  }
  Corpus corpus = cut_up(model, text, length, chunks, true);
  check_length(corpus, path, chunks);
  return corpus;
}

void check_length(const Corpus& corpus, const std::string& path, size_t chunks) {
  if (corpus.chunks().count() < 2) {
    throw Error("{} has too few tokens, as calibrating needs at least {}; with no file, the model writes its own text",
                path, 2 * corpus.length);
  }
  if (corpus.tokens.size() < kFewTokens && corpus.chunks().count() < chunks)
    log::warning("{} has only {} tokens; {} would give a better model", path, corpus.tokens.size(),
                 chunks * corpus.length);
}

}  // namespace infer::cli
