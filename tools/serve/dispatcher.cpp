#include "tools/serve/dispatcher.h"

#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace infer::cli {

Refusal full_queue() { return {429, "the server's queue is full; try again shortly", "rate_limit_exceeded"}; }

struct Dispatcher::Job {
  explicit Job(std::vector<PreparedRequest> prepared) : prompts(std::move(prepared)) {}

  // For the engine's thread.
  std::vector<PreparedRequest> prompts;
  size_t started = 0, finished = 0;  ///< of those
  Stopwatch since_arrival;

  std::condition_variable has_news;
  std::vector<ChatEvent> events;
  std::optional<Refusal> refusal;
  bool is_cancelled = false;

  void refuse(Refusal reason) {
    refusal = std::move(reason);
    has_news.notify_one();
  }
};

Dispatcher::Ticket::Ticket(Dispatcher& dispatcher, std::vector<PreparedRequest> prompts)
    : dispatcher_(dispatcher), job_(std::make_shared<Job>(std::move(prompts))) {
  const std::scoped_lock lock(dispatcher.mutex_);
  dispatcher.refuse_if_full();
  dispatcher.waiting_.push_back(job_);
  dispatcher.count_requests();
  dispatcher.has_work_.notify_one();
}

Dispatcher::Ticket::~Ticket() {
  const std::scoped_lock lock(dispatcher_.mutex_);
  job_->is_cancelled = true;
  dispatcher_.waiting_.remove(job_);
  dispatcher_.count_requests();
}

std::vector<ChatEvent> Dispatcher::Ticket::next() {
  std::unique_lock lock(dispatcher_.mutex_);
  job_->has_news.wait_for(lock, std::chrono::milliseconds(50), [&] { return job_->refusal || !job_->events.empty(); });
  if (job_->refusal) throw Refusal(*job_->refusal);
  return std::exchange(job_->events, {});
}

Dispatcher::Dispatcher(Chat& chat, const Limits& limits, Metrics& metrics, ModelWatch& watch)
    : chat_(chat), limits_(limits), metrics_(metrics), watch_(watch), thread_([this] { run(); }) {}

Dispatcher::~Dispatcher() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  has_work_.notify_one();
  thread_.join();
  running_.clear();
  count_requests();
}

void Dispatcher::refuse_if_full() const {
  if (held_ >= limits_.parallel + limits_.queue) throw full_queue();
}

size_t Dispatcher::running_choices() const {
  size_t sum = 0;
  for (const auto& [id, run] : running_) sum += run.job->prompts[run.prompt].choices();
  return sum;
}

void Dispatcher::count_requests() {
  held_ = running_.size() + waiting_.size();
  metrics_.running += running_.size() - std::exchange(counted_running_, running_.size());
  metrics_.waiting += waiting_.size() - std::exchange(counted_waiting_, waiting_.size());
}

void Dispatcher::start_waiting() {
  std::erase_if(running_, [&](const auto& entry) {
    if (entry.second.job->is_cancelled) chat_.cancel(entry.first);
    return entry.second.job->is_cancelled;
  });
  while (!waiting_.empty() && running_choices() < limits_.parallel) {
    const std::shared_ptr<Job> job = waiting_.front();
    try {
      if (!job->refusal) running_.emplace(chat_.submit(job->prompts[job->started]), Run{job, job->started});
    } catch (const std::exception& error) {
      job->refuse(api::refusal_for(error));
    }
    if (++job->started == job->prompts.size() || job->refusal) waiting_.pop_front();
  }
  count_requests();
}

void Dispatcher::count_event(const ChatEvent& event, Run& run) {
  metrics_.generated_tokens += std::holds_alternative<NewToken>(event.what) ? 1 : 0;
  const auto* end = std::get_if<End>(&event.what);
  if (end != nullptr && end->ending == Ending::out_of_memory) return;
  if (end != nullptr && event.choice == 0) metrics_.cached_tokens += end->usage.cached_tokens;
  if (std::holds_alternative<PromptToken>(event.what) || std::exchange(run.has_begun, true)) return;
  metrics_.prompt_tokens += run.job->prompts[run.prompt].prompt().size();
  metrics_.time_first_token(run.job->since_arrival.seconds());
}

void Dispatcher::deliver(std::span<const ChatEvent> events) {
  const std::scoped_lock lock(mutex_);
  for (ChatEvent event : events) {
    Run& run = running_.at(event.request);
    count_event(event, run);
    const std::shared_ptr<Job> job = run.job;
    event.choice += run.prompt * job->prompts[run.prompt].choices();
    auto* end = std::get_if<End>(&event.what);
    if (end != nullptr && end->is_last) {
      running_.erase(event.request);
      end->is_last = ++job->finished == job->prompts.size();
    }
    if (end != nullptr && !end->error.empty()) {
      job->refuse(end->ending == Ending::out_of_memory ? Refusal{503, end->error, api::kLackOfMemory}
                                                       : Refusal{400, end->error});
    } else {
      job->events.push_back(std::move(event));
      job->has_news.notify_one();
    }
  }
  count_requests();
}

void Dispatcher::refuse_running(const Refusal& refusal) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, run] : running_) {
    run.job->refuse(refusal);
    run.job->is_cancelled = true;
  }
}

void Dispatcher::step() {
  ++metrics_.steps;
  try {
    const std::span<const ChatEvent> events = chat_.step();
    watch_.check();
    deliver(events);
  } catch (const Refusal& refusal) {
    refuse_running(refusal);
  } catch (const std::exception& error) {
    if (const std::optional<Refusal> cause = watch_.refusal()) return refuse_running(*cause);
    log::warning("a step failed, and with it all running requests: {}", error.what());
    refuse_running({500, error.what()});
  }
}

void Dispatcher::run() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, [&] { return is_closing_ || !waiting_.empty() || !running_.empty(); });
      if (is_closing_) return;
      start_waiting();
    }
    if (!chat_.idle()) step();
  }
}

}  // namespace infer::cli
