#include "tools/serve/metrics.h"

#include "base/format.h"

namespace infer::cli {

void Metrics::count_response(int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
}

void Metrics::time_first_token(double seconds) {
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < kBounds.size(); ++i) within_[i] += seconds <= kBounds[i] ? 1 : 0;
  ++first_tokens_;
  first_token_seconds_ += seconds;
}

std::string Metrics::text() const {
  std::string text;
  const auto head = [&](std::string_view name, std::string_view type, std::string_view help) {
    text += str("# HELP infer_{0} {2}\n# TYPE infer_{0} {1}\n", name, type, help);
  };
  const auto single = [&](std::string_view name, uint64_t value, std::string_view help) {
    head(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += str("infer_{} {}\n", name, value);
  };
  single("requests_running", running, "Requests in the engine.");
  single("requests_waiting", waiting, "Requests in the queue.");
  single("prompt_tokens_total", prompt_tokens, "Tokens of the prompts that were read.");
  single("cached_tokens_total", cached_tokens, "Those of them that came from the cache.");
  single("generated_tokens_total", generated_tokens, "Tokens that were generated.");
  single("steps_total", steps, "Passes over the model.");

  const std::scoped_lock lock(mutex_);
  head("responses_total", "counter", "Responses by status; 499 is a client that has gone.");
  for (const auto& [status, count] : responses_)
    text += str("infer_responses_total{{status=\"{}\"}} {}\n", status, count);
  head("first_token_seconds", "histogram", "From joining the queue to the first token.");
  for (size_t i = 0; i < kBounds.size(); ++i)
    text += str("infer_first_token_seconds_bucket{{le=\"{}\"}} {}\n", kBounds[i], within_[i]);
  return text + str("{0}_bucket{{le=\"+Inf\"}} {1}\n{0}_sum {2}\n{0}_count {1}\n", "infer_first_token_seconds",
                    first_tokens_, first_token_seconds_);
}

}  // namespace infer::cli
