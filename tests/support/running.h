// Running requests to their end.
#pragma once

#include <map>

#include "infer/engine.h"

namespace infer::test {

/// For tests that count steps, which must not depend on the clock.
constexpr double kFixedTokenCost = 0.2;

struct Outcome {
  std::vector<Token> tokens;
  std::string text;
  std::vector<float> logits;  ///< row after row
  std::optional<Finish> finish;

  bool operator==(const Outcome&) const = default;
};

/// Submits them together.
inline std::vector<Outcome> run_all(Engine& engine, std::vector<Request> requests) {
  std::vector<Outcome> outcomes(requests.size());
  std::map<uint64_t, Outcome*> by_id;
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].on_logits = [&all = outcomes[i].logits](size_t /*position*/, std::span<const float> row) {
      all.insert(all.end(), row.begin(), row.end());
    };
    by_id[engine.submit(requests[i])] = &outcomes[i];
  }
  while (!engine.idle()) {
    for (const Update& update : engine.step()) {
      Outcome& outcome = *by_id.at(update.request);
      if (update.token) outcome.tokens.push_back(*update.token);
      outcome.text += update.text;
      outcome.finish = update.finish;
    }
  }
  return outcomes;
}

inline Outcome run_alone(const Model& model, const Request& request, const EngineOptions& options = {}) {
  Engine engine(model, options);
  return run_all(engine, {request}).front();
}

}  // namespace infer::test
