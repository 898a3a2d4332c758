// What the server counts, in Prometheus's text format.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

namespace infer::cli {

/// Any threads may share it.
class Metrics {
 public:
  void count_response(int status);
  void time_first_token(double seconds);
  std::string text() const;

  std::atomic<uint64_t> running = 0, waiting = 0;
  std::atomic<uint64_t> prompt_tokens = 0, cached_tokens = 0, generated_tokens = 0, steps = 0;

 private:
  static constexpr std::array kBounds = {0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0};

  mutable std::mutex mutex_;
  std::map<int, uint64_t> responses_;
  std::array<uint64_t, kBounds.size()> within_{};
  uint64_t first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace infer::cli
