#include "tools/batch/vector_runner.h"

#include "base/error.h"
#include "base/log.h"
#include "base/signals.h"
#include "tools/batch/record_texts.h"

namespace infer::cli {

VectorRunner::VectorRunner(Embedder& embedder, const PromptMaker& prompts, Journal& journal, Plan plan,
                           const Feed::Resumed& resumed)
    : embedder_(embedder),
      prompts_(prompts),
      journal_(journal),
      plan_(std::move(plan)),
      counts_{resumed.lines, resumed.failed} {}

api::EmbeddingRequest VectorRunner::request_for(const Record& record, const Label& label) const {
  if (label.form == Label::Form::plain || !record.error.empty())
    return {{embedder_.prepare(text_of(record, prompts_, plan_.origin.clock), plan_.text)}, plan_.vector};
  const Json& url = field(record.fields, "url");
  if (!url.is_null() && url != "/v1/embeddings")
    throw Error("the url {} is not supported; use /v1/embeddings", dump_json(url));
  Json body = field(record.fields, "body");
  if (!body.is_object()) throw Error("the record has no body");
  body.emplace("truncate", plan_.text.truncates);
  if (plan_.text.prompt_name) body.emplace("prompt_name", *plan_.text.prompt_name);
  if (plan_.vector.dimensions != 0) body.emplace("dimensions", plan_.vector.dimensions);
  api::EmbeddingRequest request = api::decode_openai_embeddings(body, embedder_);
  embedder_.check(request.options);
  const size_t columns = journal_.lines().columns;
  if (columns != 0 &&
      (request.texts.size() > 1 || (request.options.dimensions != 0 && request.options.dimensions != columns)))
    throw Error("a row of a NumPy file holds one vector of {} numbers", columns);
  return request;
}

void VectorRunner::add(const Feed::Next& next) {
  constexpr size_t kStepsAtOnce = 8;  // of which only the last is far from full
  constexpr size_t kMostWaiting = 1024;
  Item item = {Label(next.record, next.mark.records - 1, std::nullopt), next.mark};
  try {
    item.request = request_for(next.record, item.label);
  } catch (const Error& error) {
    item.error = error.what();
  } catch (const UsageError& error) {
    item.error = error.what();
  }
  waiting_tokens_ += api::token_count(item.request.texts);
  items_.push_back(std::move(item));
  if (waiting_tokens_ >= kStepsAtOnce * embedder_.options().batch_size || items_.size() >= kMostWaiting) flush();
}

std::string VectorRunner::line_for(const Item& item, api::EmbeddingRequest::Results vectors) {
  const OutputLines& lines = journal_.lines();
  ++counts_.lines;
  if (!item.error.empty()) {
    ++counts_.failed;
    if (complaints_++ < kMostComplaints) {
      bar_.erase();
      log::warning("line {}: {}", item.label.line, item.error);
    }
    return lines.error(item.label, item.error);
  }
  counts_.tokens += api::token_count(item.request.texts);
  counts_.truncated += std::ranges::count_if(item.request.texts, &PreparedText::is_truncated);
  for (std::vector<float>& vector : vectors) embedder_.finish(vector, item.request.options);
  if (!item.request.write || lines.columns != 0) return lines.embedding(item.label, vectors[0], item.request.texts[0]);
  return OutputLines::response(item.label, item.request.write(vectors, plan_.model, 0));
}

bool VectorRunner::flush() {
  const std::vector<Item> items = std::exchange(items_, {});
  waiting_tokens_ = 0;
  if (items.empty()) return false;
  std::vector<PreparedText> texts;
  for (const Item& item : items) texts.insert(texts.end(), item.request.texts.begin(), item.request.texts.end());
  const auto vectors = embedder_.embed(texts, {.normalizes = false}, interrupt_flag());
  std::string lines;
  InputMark mark;
  for (auto next = vectors.begin(); const Item& item : items) {
    if (std::ssize(item.request.texts) > vectors.end() - next) break;
    lines += line_for(item, {next, next + item.request.texts.size()});
    next += item.request.texts.size();
    mark = item.mark;
  }
  if (journal_.is_stdout()) bar_.erase();
  if (!lines.empty()) journal_.append(lines, mark);
  check_interrupt();
  bar_.update(str("{:.0f} tokens/s", counts_.tokens / stopwatch_.seconds()), counts_.lines, plan_.lines);
  return true;
}

}  // namespace infer::cli
