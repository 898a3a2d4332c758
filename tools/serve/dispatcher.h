// The chat loop on a thread of its own, with a queue before it.
#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "base/stopwatch.h"
#include "infer/chat.h"
#include "tools/serve/http.h"
#include "tools/serve/metrics.h"
#include "tools/serve/model_watch.h"

namespace infer::cli {

Refusal full_queue();

class Dispatcher {
  struct Job;

 public:
  /// A request's place. Dropping it cancels the request.
  class Ticket {
   public:
    /// Throws a Refusal if the queue is full. The choices of all prompts are numbered through, and have one last end.
    Ticket(Dispatcher& dispatcher, std::vector<PreparedRequest> prompts);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    /// What has happened since the last call, after a short wait if nothing has. Throws a Refusal if it has failed.
    std::vector<ChatEvent> next();

   private:
    Dispatcher& dispatcher_;
    std::shared_ptr<Job> job_;
  };

  /// Requests start while fewer than `parallel` of their choices run, and `queue` more wait.
  struct Limits {
    size_t parallel = 16;
    size_t queue = 64;
  };

  Dispatcher(Chat& chat, const Limits& limits, Metrics& metrics, ModelWatch& watch);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  void refuse_if_full() const;

 private:
  /// One of a job's prompts, in the engine.
  struct Run {
    std::shared_ptr<Job> job;
    size_t prompt;
    bool has_begun = false;
  };

  void run();
  void start_waiting();
  void step();
  void refuse_running(const Refusal& refusal);
  void deliver(std::span<const ChatEvent> events);
  void count_event(const ChatEvent& event, Run& run);
  size_t running_choices() const;
  void count_requests();

  Chat& chat_;
  Limits limits_;
  Metrics& metrics_;
  ModelWatch& watch_;
  std::atomic<size_t> held_ = 0;  ///< running or waiting

  std::mutex mutex_;  ///< for the rest, and for what a job shares with its ticket
  std::condition_variable has_work_;
  std::list<std::shared_ptr<Job>> waiting_;
  std::map<uint64_t, Run> running_;                   ///< only the engine's thread changes it
  size_t counted_running_ = 0, counted_waiting_ = 0;  ///< in the metrics, which all models share
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace infer::cli
