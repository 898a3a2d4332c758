#include "tools/batch/runner.h"

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "tools/batch/version_one.h"
#include "tools/terminal/signals.h"

namespace infer::cli {
namespace {

/// For each parallel sequence, how many results may wait for an earlier one. One long answer then stalls the others
/// only if it is this many times as long.
constexpr size_t kHeldBack = 64;
/// Bad records that are also reported on stderr.
constexpr size_t kMostComplaints = 10;

}  // namespace

BatchRunner::BatchRunner(Generator& generator, const PromptMaker& prompts, Records records, InputWatch& input,
                         Journal& journal, const Plan& plan)
    : generator_(generator),
      prompts_(prompts),
      records_(std::move(records)),
      input_(input),
      journal_(journal),
      plan_(plan) {}

std::optional<BatchRunner::Unstarted> BatchRunner::read() {
  check_interrupt();
  std::optional<Record> record = records_();
  if (!record) return std::nullopt;
  // Of the content, so that saving the input in another encoding keeps it the same.
  hash_.add(dump_json(record->exact_fields()) + "\n");
  return Unstarted{std::move(*record), {++records_read_, hash_.digits()}};
}

void BatchRunner::resume() {
  std::optional<VersionOne> version_one;
  if (journal_.earlier() && journal_.earlier()->version == 1) version_one.emplace(prompts_.fields());
  const std::string other_input = str("holds the results of another input, or of this one {}before an edit",
                                      version_one ? "as an older version of infer read it, or " : "");
  const InputMark covered = journal_.earlier() ? journal_.earlier()->input : InputMark{0, hash_.digits()};
  // After a power cut, the output may also run ahead of the state. Those lines are known by their ids alone.
  std::optional<Json> line = journal_.earlier_line();
  while (line || records_read_ < covered.records) {
    if (line && line->is_null()) journal_.refuse(str("is damaged in line {}", tally_.lines + 1));
    std::optional<Unstarted> next = read();
    if (!next) journal_.refuse(other_input);
    if (version_one) version_one->add(next->record, line && plan_.shard.has(records_read_ - 1));
    if (records_read_ == covered.records && covered.sha256 != (version_one ? version_one->sha256() : next->mark.sha256))
      journal_.refuse(other_input);
    if (!plan_.shard.has(records_read_ - 1)) continue;
    if (!line) {
      backlog_.push_back(std::move(*next));
      continue;
    }
    if (!has_id_of(*line, Label(next->record, records_read_ - 1))) journal_.refuse(other_input);
    tally_.failed += is_error(*line) ? 1 : 0;
    tally_.resumed = ++tally_.lines;
    line = journal_.earlier_line();
  }
  if (version_one && !version_one->changed_fields().empty()) {
    const std::set<std::string>& names = version_one->changed_fields();
    log::warning(
        "an older version of infer wrote the first {}, and gave another meaning to these fields: {}; --overwrite "
        "answers all records again",
        count_of(tally_.resumed, "line"), printable(join(std::vector(names.begin(), names.end()), ", ")));
  }
  journal_.begin(plan_.origin, {records_read_, hash_.digits()});
  stopwatch_ = {};
}

std::optional<BatchRunner::Unstarted> BatchRunner::take() {
  std::optional<Unstarted> next;
  if (!backlog_.empty()) {
    next = std::move(backlog_.front());
    backlog_.pop_front();
    return next;
  }
  while ((next = read()) && !plan_.shard.has(records_read_ - 1)) continue;
  return next;
}

std::optional<BatchRunner::Unstarted> BatchRunner::take_checked() {
  try {
    std::optional<Unstarted> next = take();
    input_.check();
    return next;
  } catch (const Error&) {
    if (is_mid_step_) throw;  // the reader was waiting, and the fault is the engine's or the output's
    while (advance()) continue;
    input_.check_content();  // a change would explain any other fault
    throw;
  }
}

void BatchRunner::fail(Item& item, std::string_view error) {
  item.line = error_line(item.label, error);
  item.failed = true;
  if (complaints_++ >= kMostComplaints) return;
  bar_.erase();
  log::warning("line {}: {}", item.label.line, error);
}

void BatchRunner::start(const Unstarted& next) {
  Item& item = items_.emplace_back(Item{Label(next.record, next.mark.records - 1), next.mark});
  try {
    Request request = prompts_.request_for(next.record, item.label, plan_.origin, generator_);
    item.result = {.seed = request.sampling.seed, .prompt_tokens = request.prompt.size()};
    running_[generator_.engine.submit(std::move(request))] = &item;
  } catch (const Error& error) {
    fail(item, error.what());
  } catch (const UsageError& error) {
    fail(item, error.what());
  } catch (const std::bad_alloc&) {
    fail(item, "there is not enough memory for this record");
  }
}

void BatchRunner::run() {
  while (const std::optional<Unstarted> next = take_checked()) {
    start(*next);
    write_ready();
    while (running_.size() >= plan_.parallel || items_.size() >= plan_.parallel * kHeldBack) advance();
  }
  while (advance()) continue;
  bar_.erase();
  journal_.finish();
  input_.check_content();
}

bool BatchRunner::advance() {
  if (running_.empty()) return false;
  is_mid_step_ = true;
  for (const Update& update : generator_.engine.step(interrupt_flag())) {
    Item& item = *running_.at(update.request);
    item.result.text += update.text;
    item.result.completion_tokens += update.token ? 1 : 0;
    tally_.completion_tokens += update.token ? 1 : 0;
    if (!update.finish) continue;
    item.result.finish = *update.finish;
    tally_.cut_off += update.finish == Finish::length && update.error.empty() ? 1 : 0;
    tally_.longest = std::max(tally_.longest, item.result.prompt_tokens + item.result.completion_tokens);
    tally_.prompt_tokens += item.result.prompt_tokens;
    tally_.reused_tokens += update.reused_tokens;
    item.line = result_line(item.label, std::exchange(item.result, {}), plan_.origin, generator_.name);
    if (!update.error.empty()) fail(item, update.error);
    running_.erase(update.request);
  }
  write_ready();
  const size_t done = tally_.lines + items_.size() - running_.size();
  bar_.update(str("{:.0f} tokens/s", tally_.completion_tokens / stopwatch_.seconds()), done, plan_.lines);
  is_mid_step_ = false;
  return true;
}

void BatchRunner::write_ready() {
  std::string lines;
  InputMark mark;
  for (; !items_.empty() && items_.front().line; items_.pop_front()) {
    Item& item = items_.front();
    lines += *item.line + "\n";
    mark = std::move(item.mark);
    ++tally_.lines;
    tally_.failed += item.failed ? 1 : 0;
  }
  if (lines.empty()) return;
  if (journal_.is_stdout()) bar_.erase();
  journal_.append(lines, mark);
}

}  // namespace infer::cli
