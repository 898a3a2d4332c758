// Running one request to its end, with the figures that run and chat report.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "infer/engine.h"

namespace infer::cli {

struct Effort {
  size_t prompt_tokens = 0;  ///< those that were not in the cache
  size_t reused_tokens = 0;
  size_t answer_tokens = 0;
  size_t decoded_tokens = 0;  ///< all but those of an answer's first step, which come with the prompt
  double prefill_seconds = 0;
  double decode_seconds = 0;

  double prefill_rate() const { return prefill_seconds > 0 ? prompt_tokens / prefill_seconds : 0; }
  double decode_rate() const { return decode_seconds > 0 ? decoded_tokens / decode_seconds : 0; }
  /// "9 tokens at 8.0/s", without the rate if there is none.
  std::string answer_summary() const;
  Effort& operator+=(const Effort& more);
};

struct Outcome {
  std::optional<Finish> finish;  ///< nothing if it was stopped
  Effort effort;
};

/// The engine must be idle. Throws the request's error, after `on_update` has seen it.
Outcome answer_alone(Engine& engine, const Request& request, const std::atomic<bool>& stop,
                     const std::function<void(const Update&)>& on_update);

/// `limit` is what the user calls Request::max_tokens.
void warn_if_cut_off(const Outcome& outcome, const Request& request, std::string_view limit);

}  // namespace infer::cli
