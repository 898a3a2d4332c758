#include "engine/drafters.h"

#include <algorithm>

#include "backend/cpu.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/batches.h"
#include "engine/cache_keeper.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// A network is seldom right for longer, and its window is kept for going back only so far.
constexpr size_t kLongestNetworkDraft = CacheShape::kNear - 1;

Setup set_up_draft(const LoadedModel& model, const Setup& target) {
  EngineOptions options = target.options;
  options.context_size = std::min(options.context_size, model.network.context_length);
  options.disk_cache.clear();
  options.fills_cache = false;
  if (options.gpu_layers != 0U) options.gpu_layers.reset();
  options.tensor_split.clear();
  options.offloads_prompts = options.speculate = false;
  if (target.has_phases) options.cache_size = 0;
  options.runtime = target.runtime;
  return set_up(model, std::move(options));
}

class DraftModel final : public Drafter {
 public:
  DraftModel(std::shared_ptr<const LoadedModel> model, const LoadedModel& target, const Setup& target_setup)
      : Drafter(model->network.graph, target.network.graph, std::min(model->tokenizer.size(), target.tokenizer.size())),
        model_(without_tower(std::move(model))),
        setup_(set_up_draft(*model_, target_setup)),
        keeper_(*model_, setup_, [] { return available_memory(); }) {}

 private:
  size_t longest_draft(uint64_t /*request*/, std::span<const Token> tokens) const override {
    return left_after(setup_.options.context_size, tokens.size());
  }

  bool prepare(std::span<const Token> tokens, const std::string& salt, size_t length) override {
    const auto lock = keeper_.lock();
    PageCache& cache = keeper_.cache();
    const PageCache::Key key = {{}, salt, tokens.size() > setup_.longest_short_sequence};
    const std::span<const Token> prefix = tokens.first(tokens.size() - 1);
    if (sequence_) {
      const PageCache::Table& table = **sequence_;
      const size_t common = table.key == key ? common_length(prefix, table.tokens) : 0;
      cache.truncate(*sequence_, std::max(common, table.settled));
      if (table.key != key || common < table.settled || table.tokens.size() < table.settled)
        cache.close(*std::exchange(sequence_, std::nullopt));
    }
    if (!sequence_)
      sequence_ = cache.open(std::vector<CacheToken>(prefix.begin(), prefix.end()), tokens.size(), 0, key);
    return sequence_ && cache.grow(*sequence_, tokens.size() + length - 1);
  }

  std::span<const float> predict(std::span<const Token> tokens, size_t drafted,
                                 const std::atomic<bool>* abandon) override {
    const auto lock = keeper_.lock();
    PageCache& cache = keeper_.cache();
    const auto sequence = *sequence_;
    batch_.abandon = abandon;
    if (drafted > 0 && !cache.prepare_undo(sequence, 1)) return {};
    for (size_t start = 0; (start = sequence->tokens.size()) < tokens.size();) {
      if (drafted == 0) cache.settle(sequence);
      const size_t count = std::min(tokens.size() - start, setup_.options.batch_size);
      clear_rows(batch_);
      names_.assign(&tokens[start], &tokens[start] + count);
      add_segment(batch_, cache, sequence, tokens.subspan(start, count), names_, {.all = true});
      batch_.phase = phase_for(count);
      if (start + count == tokens.size()) batch_.outputs.push_back(count - 1);
      if (has_memory_for([&] { setup_.backend->step(batch_); }) && !batch_.abandoned()) continue;
      cache.truncate(sequence, start);
      return {};
    }
    return setup_.backend->read(model_->network.logits);
  }

  std::shared_ptr<const LoadedModel> model_;
  Setup setup_;
  CacheKeeper keeper_;
  std::optional<PageCache::Sequence> sequence_;
  std::vector<CacheToken> names_;
  Batch batch_;
};

/// Its row for a position takes the target's hidden state there and the next token. Where it has missed some, as after
/// a prefix from the cache, it starts anew: rotary positions are relative, and a poor draft only costs time.
class MtpHead final : public Drafter {
 public:
  MtpHead(const LoadedModel& target, const Setup& setup)
      : Drafter(target.network.mtp_head->graph, target.network.graph, target.tokenizer.size()),
        layer_(*target.network.mtp_head),
        width_(layer_.graph.width(layer_.given)),
        on_cpu_(setup.mtp_backend ? nullptr
                                  : make_cpu_backend(layer_.graph, mtp_limits(setup.limits()), setup.options.isa,
                                                     setup.resources().pool)),
        backend_(on_cpu_ ? on_cpu_.get() : setup.mtp_backend.get()) {}

  void follow(const Backend& target, const Generation& generation, size_t first, size_t end) override {
    const std::span<const Token> tokens = generation.tokens();
    // A chat's next turn goes on from the rows of the last.
    const bool is_same = std::exchange(request_, generation.id()) == generation.id() ||
                         (salt_ == generation.salt() && common_length(tokens, followed_) >= first);
    salt_ = generation.salt();
    followed_.resize(is_same ? std::min(first, followed_.size()) : 0);
    followed_.insert(followed_.end(), tokens.begin() + followed_.size(), tokens.begin() + end);
    if (!is_same || first < first_ || first > this->end()) {
      first_ = first;
      evaluated_ = 0;
    }
    evaluated_ = std::min(evaluated_, first - first_);
    waiting_.resize(first - first_ - evaluated_);
    hidden_.resize(waiting_.size() * width_);
    const std::span<const float> rows = target.read(layer_.source).first((end - first) * width_);
    hidden_.insert(hidden_.end(), rows.begin(), rows.end());
    waiting_.insert(waiting_.end(), tokens.begin() + first + 1, tokens.begin() + end + 1);
    while (waiting_.size() > kMtpRows) evaluate_waiting(kMtpRows, false);
  }

 private:
  /// Of an indexer's pool, after the latest positions. Going back further spoils one of its keys, and at worst a draft.
  static constexpr size_t kStatesKept = 2 * CacheShape::kNear;

  size_t end() const { return first_ + evaluated_ + waiting_.size(); }

  size_t longest_draft(uint64_t request, std::span<const Token> tokens) const override {
    return request == request_ && !waiting_.empty() && end() + 1 == tokens.size() ? kLongestNetworkDraft : 0;
  }

  std::span<const float> predict(std::span<const Token> tokens, size_t drafted,
                                 const std::atomic<bool>* /*abandon*/) override {
    if (drafted == 0) {
      evaluate_waiting(waiting_.size(), true);
    } else {
      evaluate(tokens.last(1), backend_->read(layer_.hidden), evaluated_ + drafted - 1, true);
    }
    return backend_->read(layer_.logits);
  }

  void evaluate_waiting(size_t count, bool predicts) {
    evaluate(std::span(waiting_).first(count), std::span(hidden_).first(count * width_), evaluated_, predicts);
    waiting_.erase(waiting_.begin(), waiting_.begin() + count);
    hidden_.erase(hidden_.begin(), hidden_.begin() + count * width_);
    evaluated_ += count;
  }

  void evaluate(std::span<const Token> tokens, std::span<const float> hidden, size_t position, bool predicts) {
    while (pages_.size() * kPageTokens < position + tokens.size()) pages_.push_back(pages_.size());
    backend_->reserve_pages({pages_.size(), 0, kStatesKept});
    batch_.tokens.assign(tokens.begin(), tokens.end());
    const auto start = static_cast<uint32_t>(position % kStatesKept);
    batch_.segments = {{0, tokens.size(), position, pages_, {}, start}};
    batch_.saves.assign(tokens.size(), kUnsaved);
    for (size_t row = left_after(tokens.size(), kStatesKept); row < tokens.size(); ++row) {
      const uint32_t slot = (position + row + 1) % kStatesKept;
      if (slot != start || row + 1 == tokens.size()) batch_.saves[row] = slot;
    }
    batch_.outputs.assign(predicts ? 1 : 0, tokens.size() - 1);
    batch_.phase = phase_for(tokens.size());
    given_.assign(hidden.begin(), hidden.end());  // it may lie in the backend's own memory
    backend_->write(layer_.given, given_);
    backend_->step(batch_);
  }

  const ModelGraph::MtpHead& layer_;
  size_t width_;
  std::unique_ptr<Backend> on_cpu_;
  Backend* backend_;
  std::optional<uint64_t> request_;
  std::string salt_;
  std::vector<Token> followed_;
  size_t first_ = 0;  ///< the target's position of its first row
  size_t evaluated_ = 0;
  std::vector<Token> waiting_;  ///< the rows after those, with their `hidden_`
  std::vector<float> hidden_;
  std::vector<float> given_;
  std::vector<uint32_t> pages_;
  Batch batch_;
};

}  // namespace

Drafter::Drafter(const Graph& own, const Graph& target, size_t vocabulary)
    : vocabulary_(vocabulary), draft_cost_(static_cast<double>(matrix_bytes(own)) / matrix_bytes(target)) {}

DraftPlan Drafter::plan(uint64_t request, std::span<const Token> tokens, size_t most, const StepRoom& room) {
  if (tokens.size() > drafted_from_ && common_length(tokens, tokens_) >= drafted_from_) {
    for (size_t i = drafted_from_; i < std::min(tokens.size(), tokens_.size()); ++i) {
      rate_.record(tokens[i] == tokens_[i]);
      if (tokens[i] != tokens_[i]) break;
    }
    drafted_from_ = tokens_.size();
  }
  const std::vector<double> chances(std::min({most, kLongestNetworkDraft, longest_draft(request, tokens)}),
                                    rate_.value());
  if (chances.empty()) return {};
  DraftPlan best = plan_drafts(std::array{std::span(chances)}, room, draft_cost_);
  // One that has stopped drafting learns nothing, so it tries again now and then.
  constexpr size_t kLongestRest = 16;
  if (best.lengths[0] == 0 && ++rests_ > kLongestRest) return {{1}, kLeastSpeedup};
  return best;
}

void Drafter::draft(std::span<const Token> tokens, const std::string& salt, size_t length, Sampler& sampler,
                    std::vector<Token>& draft, const std::atomic<bool>* abandon) {
  rests_ = 0;
  tokens_.assign(tokens.begin(), tokens.end());
  drafted_from_ = tokens_.size();
  if (std::ranges::max(tokens) >= static_cast<Token>(vocabulary_) || !prepare(tokens, salt, length)) return;
  while (draft.size() < length) {
    const std::span<const float> logits = predict(tokens_, draft.size(), abandon);
    if (logits.empty()) return;
    if (!all_finite(logits)) throw Error("the draft's logits are not finite; its weights are damaged");
    tokens_.push_back(sampler.choose(logits.first(vocabulary_), tokens_));
    draft.push_back(tokens_.back());
  }
}

std::unique_ptr<Drafter> make_draft_model(std::shared_ptr<const LoadedModel> model, const LoadedModel& target,
                                          const Setup& target_setup) {
  if (!same_vocabulary(model->tokenizer, target.tokenizer)) {
    throw Error(
        "the draft model has another vocabulary ({} tokens against {}); choose a small model of the same family",
        model->tokenizer.size(), target.tokenizer.size());
  }
  return std::make_unique<DraftModel>(std::move(model), target, target_setup);
}

std::unique_ptr<Drafter> make_mtp_head(const LoadedModel& target, const Setup& target_setup) {
  return std::make_unique<MtpHead>(target, target_setup);
}

}  // namespace infer
