#include "tools/quantize/calibration_source.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "chat/planner.h"
#include "library/facts.h"
#include "tools/batch/json_records.h"
#include "tools/batch/requests.h"
#include "tools/files/text_files.h"

namespace infer::cli {
namespace {

/// Calibrating on fewer tokens than this draws a warning.
constexpr size_t kFewTokens = 4096;
/// Of a larger file, some from all over it are kept.
constexpr size_t kMostConversations = 8192;

struct BuiltinFile {
  std::string_view name, text;
};

constexpr BuiltinFile kBuiltinConversations[] = {
#include "calibration.inc"
};

/// JSON with the key `messages` or `prompt`, or a table with such a column. All else is a text.
bool has_conversations(TextReader& reader) {
  constexpr size_t kSearchedBytes = 1 << 20;
  reader.peek(kSearchedBytes);
  const std::string start = lower_case(reader.ready().substr(0, kSearchedBytes));
  if (starts_like_json(reader)) return contains(start, R"("messages")") || contains(start, R"("prompt")");
  const std::string extension = lower_case(std::filesystem::path(reader.name()).extension().string());
  if (extension != ".csv" && extension != ".tsv") return false;
  const std::string_view header = before(start, start.starts_with("sep=") ? "\n\n" : "\n");
  return contains(header, "prompt") || contains(header, "messages");
}

ChatRequest conversation_of(const Record& record, const Model& model) {
  const ChatRequest defaults;
  const std::vector<api::NamedAdapter> adapters;
  ChatRequest request =
      PromptMaker(std::nullopt)
          .request_for(record, Label(record, 0, std::nullopt), {}, {model, defaults, adapters, takes_messages(model)})
          .chat;
  // Only the language model is calibrated.
  for (ChatMessage& message : request.messages)
    std::erase_if(message.parts, [](const MessagePart& part) { return std::holds_alternative<Image>(part); });
  return request;
}

std::vector<ChatRequest> builtin_conversations(const Model& model) {
  std::vector<ChatRequest> all;
  for (const std::string_view line : split(trimmed(kBuiltinConversations[0].text), '\n')) {
    const Record record = {all.size() + 1, parse_json(line, "a built-in conversation")};
    if (takes_messages(model) || record.fields.contains("prompt")) all.push_back(conversation_of(record, model));
  }
  return all;
}

std::vector<ChatRequest> read_conversations(TextReader& reader, const Model& model) {
  const chat::Planner planner(model, {});
  const Records next = read_records(reader, {});
  std::vector<ChatRequest> kept;
  size_t step = 1;
  for (size_t number = 0; const std::optional<Record> record = next(); ++number) {
    if (number % step != 0) continue;
    try {
      planner.plan(kept.emplace_back(conversation_of(*record, model)));
    } catch (const std::exception& fault) {
      throw Error("{}, line {}: {}", reader.name(), record->line, fault.what());
    }
    if (kept.size() < kMostConversations) continue;
    for (size_t i = 1; i < kept.size() / 2; ++i) kept[i] = std::move(kept[2 * i]);
    kept.resize(kept.size() / 2);
    step *= 2;
  }
  return kept;
}

}  // namespace

CalibrationSource read_calibration_source(const Model& model, const std::string& path, const std::string& encoding,
                                          size_t length, size_t chunks) {
  if (path.empty()) return CorpusPlan{builtin_conversations(model), true, length, chunks};
  TextReader reader(path, TextReader::Form::prose, encoding);
  if (has_conversations(reader)) return CorpusPlan{read_conversations(reader, model), false, length, chunks};
  Corpus corpus = cut_up(model, read_prose(reader), length, chunks, true);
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
