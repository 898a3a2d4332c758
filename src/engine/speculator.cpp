#include "engine/speculator.h"

#include "base/memory.h"

namespace infer {
namespace {

/// Where the sizes of the steps decide the rounding, they must not depend on a clock.
std::optional<double> token_cost(const Setup& setup) {
  constexpr double kUsual = 0.2;
  return setup.options.draft_token_cost || setup.is_exact ? setup.options.draft_token_cost : kUsual;
}

Digest owner_of(const Generation& generation) { return chained({}, generation.salt()); }

}  // namespace

Speculator::Speculator(const LoadedModel& model, const Setup& setup)
    : backend_(*setup.backend), costs_(token_cost(setup)) {
  if (setup.options.draft_model) {
    drafter_ = make_draft_model(internals(*setup.options.draft_model), model, setup);
  } else if (model.network.mtp_head && setup.options.speculate && (setup.mtp_backend || !setup.has_phases)) {
    drafter_ = make_mtp_head(model, setup);
  }
}

/// One whose cache has outgrown the memory is given up.
void Speculator::use_drafter(const auto& work) {
  if (!has_memory_for(work)) drafter_.reset();
}

/// From earlier text, or from the grammar if that is likelier to be right.
void Speculator::propose(const Candidate& candidate) {
  auto& [draft, lookup, grammar_rate, guess] = candidate.track;
  const std::vector<Token>& tokens = candidate.generation.tokens();
  if (!lookup) lookup.emplace(tokens, answers_, owner_of(candidate.generation));
  lookup->propose(tokens, candidate.most, draft);
  // An end token is never evaluated, so neither it nor what follows is worth a row.
  const auto is_end = [&](Token token) { return candidate.generation.ends_at(token); };
  draft.chances.resize(std::ranges::find_if(draft.tokens, is_end) - draft.tokens.begin());

  if (guess && guess->first < tokens.size()) grammar_rate.record(tokens[guess->first] == guess->second);
  guess.reset();
  const std::span<const Token> forced = candidate.generation.forced_but_untaken();
  if (forced.empty()) return;
  guess = {tokens.size(), forced[0]};
  if (!draft.chances.empty() && draft.tokens[0] == forced[0]) {
    draft.chances[0] = std::max(draft.chances[0], grammar_rate.value());
  } else if (draft.chances.empty() || draft.chances[0] < grammar_rate.value()) {
    draft.tokens.assign(forced.begin(), forced.end());
    draft.chances.assign(std::min(forced.size(), candidate.most), grammar_rate.value());
  }
}

void Speculator::draft(std::span<const Candidate> candidates, size_t rows, size_t spare_rows,
                       const std::atomic<bool>* abandon) {
  std::vector<std::span<const double>> chances;
  chances.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    if (candidate.most > 0) propose(candidate);
    chances.emplace_back(candidate.track.draft.chances);
  }
  const StepRoom room = {costs_, rows, spare_rows};
  const DraftPlan plan = plan_drafts(chances, room);
  for (size_t i = 0; i < candidates.size(); ++i) candidates[i].track.draft.tokens.resize(plan.lengths[i]);

  if (!drafter_ || candidates.size() > 1) return;
  const auto& [generation, track, most] = candidates[0];
  const DraftPlan from_model = drafter_->plan(generation.id(), generation.tokens(), std::min(most, spare_rows), room);
  if (from_model.speedup <= plan.speedup) return;
  track.draft.clear();
  Generation& drafted = generation;
  std::vector<Token>& tokens = track.draft.tokens;
  use_drafter([&] {
    drafter_->draft(drafted.tokens(), drafted.salt(), from_model.lengths[0], drafted.sampler(), tokens, abandon);
  });
}

void Speculator::follow(const Generation& generation, size_t first, size_t end) {
  if (drafter_) use_drafter([&] { drafter_->follow(backend_, generation, first, end); });
}

void Speculator::remember(const Generation& generation) {
  constexpr size_t kShortest = 16;
  constexpr size_t kOfPrompt = 8;  // so that an answer's first tokens can be found too
  const std::span<const Token> tokens = generation.tokens();
  if (tokens.size() >= generation.prompt_size() + kShortest)
    answers_.add(owner_of(generation), tokens.subspan(left_after(generation.prompt_size(), kOfPrompt)));
}

}  // namespace infer
