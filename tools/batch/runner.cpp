#include "tools/batch/runner.h"

#include "base/error.h"
#include "base/log.h"
#include "base/signals.h"

namespace infer::cli {
namespace {

/// For each parallel sequence, how many results may wait for an earlier one. One long answer then stalls the others
/// only if it is this many times as long.
constexpr size_t kHeldBack = 64;

}  // namespace

BatchRunner::BatchRunner(Generator& generator, const PromptMaker& prompts, Records records, InputWatch& input,
                         Journal& journal, const Plan& plan)
    : generator_(generator),
      prompts_(prompts),
      feed_(std::move(records), plan.shard),
      input_(input),
      journal_(journal),
      plan_(plan) {}

void BatchRunner::resume() {
  const Feed::Resumed resumed = feed_.resume(journal_, plan_.origin, prompts_.fields(), generator_.uses_template);
  tally_ = {resumed.lines, resumed.lines, resumed.failed};
  stopwatch_ = {};
}

std::optional<Feed::Next> BatchRunner::take_checked() {
  try {
    std::optional<Feed::Next> next = feed_.take();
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

void BatchRunner::start(const Feed::Next& next) {
  Item& item = items_.emplace_back(Item{Label(next.record, next.mark.records - 1, journal_.lines().table), next.mark});
  try {
    const api::RequestContext context = {generator_.model, generator_.request, generator_.adapters,
                                         generator_.uses_template};
    const auto [request, options] = prompts_.request_for(next.record, item.label, plan_.origin, context);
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
  while (const std::optional<Feed::Next> next = take_checked()) {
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
