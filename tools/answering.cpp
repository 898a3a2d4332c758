#include "tools/answering.h"

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"

namespace infer::cli {

std::string Effort::answer_summary() const {
  return count_of(answer_tokens, "token") + (decoded_tokens > 0 ? str(" at {:.1f}/s", decode_rate()) : "");
}

Effort& Effort::operator+=(const Effort& more) {
  prompt_tokens += more.prompt_tokens;
  reused_tokens += more.reused_tokens;
  answer_tokens += more.answer_tokens;
  decoded_tokens += more.decoded_tokens;
  prefill_seconds += more.prefill_seconds;
  decode_seconds += more.decode_seconds;
  return *this;
}

Outcome answer_alone(Engine& engine, const Request& request, const std::atomic<bool>& stop,
                     const std::function<void(const Update&)>& on_update) {
  const uint64_t id = engine.submit(request);
  Outcome outcome;
  Effort& effort = outcome.effort;
  while (!engine.idle() && !stop) {
    const bool decodes = effort.answer_tokens > 0;
    const Stopwatch stopwatch;
    const std::span<const Update> updates = engine.step(&stop);
    (decodes ? effort.decode_seconds : effort.prefill_seconds) += stopwatch.seconds();
    for (const Update& update : updates) {
      on_update(update);
      if (!update.error.empty()) throw Error("{}", update.error);
      effort.reused_tokens = update.reused_tokens;
      effort.answer_tokens += update.token ? 1 : 0;
      effort.decoded_tokens += update.token && decodes ? 1 : 0;
      outcome.finish = update.finish;
    }
  }
  engine.cancel(id);
  effort.prompt_tokens = request.prompt.size() - effort.reused_tokens;
  return outcome;
}

void warn_if_cut_off(const Outcome& outcome, const Request& request, std::string_view limit) {
  if (outcome.finish != Finish::length || request.max_tokens == 0) return;
  const size_t tokens = outcome.effort.answer_tokens;
  log::warning("the answer was cut off at {}, because {}", count_of(tokens, "token"),
               tokens == request.max_tokens ? str("{} says so", limit) : "the context is full");
}

}  // namespace infer::cli
