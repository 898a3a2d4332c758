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
  size_t with_thinking = 0;
  std::optional<std::string_view> line = journal_.earlier_line();
  while (line || records_read_ < covered.records) {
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
    using Earlier = OutputLines::Earlier;
    const Earlier kind = journal_.lines().judge(*line, Label(next->record, records_read_ - 1, journal_.lines().table));
    if (kind == Earlier::damaged) journal_.refuse(str("is damaged in line {}", tally_.lines + 1));
    if (kind == Earlier::another_records) journal_.refuse(other_input);
    tally_.failed += kind == Earlier::error ? 1 : 0;
    with_thinking += kind == Earlier::answer_with_thinking ? 1 : 0;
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
  if (version_one && with_thinking > 0 && generator_.uses_template) {
    log::warning(
        "an older version of infer left the thinking in the text of {}; the others get it as reasoning_content, and "
        "--overwrite answers all records again",
        count_of(with_thinking, "line"));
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
  item.line = journal_.lines().error(item.label, error);
  item.failed = true;
  if (complaints_++ >= kMostComplaints) return;
  bar_.erase();
  log::warning("line {}: {}", item.label.line, error);
}

void BatchRunner::start(const Unstarted& next) {
  Item& item = items_.emplace_back(Item{Label(next.record, next.mark.records - 1, journal_.lines().table), next.mark});
  try {
    const auto [request, options] = prompts_.request_for(next.record, item.label, plan_.origin, generator_);
    const PreparedRequest prepared = generator_.chat.prepare(request);
    item.seed = request.sampling.seed;
    item.response.emplace(generator_.model, options,
                          api::Envelope{std::to_string(item.label.position + 1), plan_.origin.time, generator_.name},
                          std::span(&prepared, 1));
    running_[generator_.chat.submit(prepared)] = &item;
    running_choices_ += prepared.choices();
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
    while (running_choices_ >= plan_.parallel || items_.size() >= plan_.parallel * kHeldBack) advance();
  }
  while (advance()) continue;
  bar_.erase();
  journal_.finish();
  input_.check_content();
}

void BatchRunner::add(const ChatEvent& event) {
  Item& item = *running_.at(event.request);
  item.response->add(event);
  tally_.completion_tokens += std::holds_alternative<NewToken>(event.what) ? 1 : 0;
  const auto* end = std::get_if<End>(&event.what);
  if (end == nullptr) return;
  --running_choices_;
  tally_.cut_off += end->ending == Ending::length ? 1 : 0;
  tally_.longest = std::max(tally_.longest, end->usage.prompt_tokens + end->usage.answer_tokens);
  if (!end->error.empty() && item.error.empty()) item.error = end->error;
  if (!end->is_last) return;
  tally_.prompt_tokens += item.response->usage().prompt_tokens;
  tally_.reused_tokens += item.response->usage().cached_tokens;
  try {
    if (!item.error.empty()) throw Error("{}", item.error);
    item.line = journal_.lines().result(item.label, item.response->plain(), item.seed);
  } catch (const Error& error) {
    fail(item, error.what());
  }
  item.response.reset();
  running_.erase(event.request);
}

bool BatchRunner::advance() {
  if (running_.empty()) return false;
  is_mid_step_ = true;
  for (const ChatEvent& event : generator_.chat.step(interrupt_flag())) add(event);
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
    lines += *item.line;
    mark = std::move(item.mark);
    ++tally_.lines;
    tally_.failed += item.failed ? 1 : 0;
  }
  if (lines.empty()) return;
  if (journal_.is_stdout()) bar_.erase();
  journal_.append(lines, mark);
}

}  // namespace infer::cli
