// The scheduler: which tokens of which requests make up each step.
#include "infer/engine.h"

#include <algorithm>
#include <list>

#include "backend/gpu.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/batches.h"
#include "engine/cache_keeper.h"
#include "engine/checkpoints.h"
#include "engine/job.h"

namespace infer {

class Engine::Scheduler {
 public:
  Scheduler(std::shared_ptr<const LoadedModel> model, const EngineOptions& options)
      : model_(std::move(model)), given_(options), setup_(set_up(*model_, options)) {
    start();
    if (!model_->tower) return;
    EngineOptions for_tower = options;
    if (!names_gpu(setup_.options.device)) for_tower.device = setup_.options.device;
    image_encoder_.emplace(*model_->tower, for_tower, setup_.runtime);
  }

  const EngineOptions& options() const { return *in_force_; }
  void interleave(size_t prompt_tokens) { interleaved_ = std::min(prompt_tokens, options().batch_size); }
  bool idle() const { return waiting_.empty() && running_.empty(); }

  uint64_t submit(Request request) {
    if (setup_.cache_limits_context && request.prompt.size() > options().context_size) {
      throw Error("the prompt has {} tokens, but a cache of {} holds {}; raise the cache size, or use the type q8_0",
                  request.prompt.size(), human_bytes(options().cache_size), options().context_size);
    }
    PageCache::Key key = {all_scales(request.adapter_scales), request.cache_salt,
                          request.prompt.size() > setup_.longest_short_sequence};
    if (!request.images.empty() && !model_->tower) throw UsageError("the images were prepared for another model");
    PromptImages images(request.images, model_->network.images.value_or(ModelGraph::ImageInputs()));
    waiting_.push_back({Generation(next_id_, std::move(request), model_->tokenizer, options().context_size),
                        std::move(key), std::move(images)});
    waiting_.back().start_with(setup_);
    return next_id_++;
  }

  void cancel(uint64_t id) {
    const auto is_it = [id](const Job& job) { return job.generation.id() == id; };
    if (speculator_) with_cache([&] { retire(is_it); });
    waiting_.remove_if(is_it);
  }

  std::span<const Update> step(const std::atomic<bool>* abandon) {
    const Resources::Turn turn(setup_.resources(), this);
    updates_.clear();
    batch_.abandon = abandon;
    with_cache([&] {
      model_->checkpoint.watch.check();  // reading a file that was shortened would end the process
      switch_to_long_rope();
      make_room();
      admit();
      gather(turn.is_contended());
      if (!batch_.tokens.empty()) evaluate();
      for (Job& job : running_) cache().settle(job.cached);
      retire(std::mem_fn(&Job::has_ended));
      // A step that was taken back may have overwritten a state, and then its sequence starts anew from the cache.
      send_back_if([](const Job& job) { return job.evaluated() < job.cached->settled; });
    });
    return updates_;
  }

 private:
  struct Output {
    Job* job;
    size_t position;
  };

  PageCache& cache() { return keeper_->cache(); }

  void start() {
    if (!setup_.backend) setup_ = set_up(*model_, given_);
    in_force_ = &all_options_.emplace_back(setup_.options);
    keeper_.emplace(*model_, setup_, [] { return available_memory(); });
    speculator_.emplace(*model_, setup_);
    for (Job& job : waiting_) job.start_with(setup_);
  }

  /// If the work throws, the cache may list tokens that were never evaluated, so all starts anew.
  void with_cache(const auto& work) {
    try {
      if (!speculator_) start();
      const auto lock = keeper_->lock();
      work();
    } catch (const GpuLost& loss) {
      log::warning("{}, so the CPU goes on", loss.what());
      give_up_gpus();
    } catch (...) {
      waiting_.clear();
      running_.clear();
      if (keeper_) empty_cache();
      throw;
    }
  }

  void empty_cache() {
    const auto lock = keeper_->lock();
    keeper_->reset();
  }

  /// The jobs keep their tokens, and the next step evaluates those again.
  void give_up_gpus() {
    running_.remove_if(std::mem_fn(&Job::has_ended));
    waiting_.splice(waiting_.begin(), running_);
    for (Job& job : waiting_) job.track.lookup.reset();  // it refers to the speculator
    empty_cache();
    speculator_.reset();
    keeper_.reset();
    setup_.mtp_backend.reset();
    setup_.backend.reset();
    given_.device = "cpu";
    given_.gpu_layers.reset();
    given_.runtime = setup_.runtime;
  }

  std::vector<float> all_scales(std::vector<float> scales) const {
    const std::vector<LoadedAdapter>& adapters = model_->adapters;
    if (scales.size() > adapters.size())
      throw UsageError("the request has {} adapter scales, but the model has {} adapters", scales.size(),
                       adapters.size());
    if (!all_finite(scales)) throw UsageError("an adapter's scale must be finite");
    while (scales.size() < adapters.size()) scales.push_back(adapters[scales.size()].scale);
    return scales;
  }

  void send_back(std::list<Job>::iterator job) {
    cache().close(job->cached);
    waiting_.splice(waiting_.begin(), running_, job);
    speculator_->costs().interrupt();
  }

  void send_back_if(const auto& is_sent) {
    for (auto next = running_.begin(); next != running_.end();) {
      if (const auto job = next++; is_sent(*job)) send_back(job);
    }
  }

  void fail_for_memory(Job& job) {
    job.has_failed = true;
    updates_.push_back({.request = job.generation.id(),
                        .finish = Finish::length,
                        .error = str("there is not enough memory for a sequence of {} tokens; shorten it, close other "
                                     "programs, or use the cache type q8_0",
                                     job.generation.tokens().size()),
                        .lacked_memory = true});
  }

  /// A sequence that outgrows LongRoPE's original context is evaluated again with the long factors, as in transformers.
  void switch_to_long_rope() {
    send_back_if([&](Job& job) {
      if (job.generation.next_output() < end_of_factors(job)) return false;
      job.key.is_long = true;
      return true;
    });
  }

  /// The first position that the job's present RoPE factors may not evaluate.
  size_t end_of_factors(const Job& job) const { return job.key.is_long ? SIZE_MAX : setup_.longest_short_sequence; }

  /// Gives each running job room for its tokens. When the cache is full, the youngest goes back to waiting, and is
  /// later evaluated again as far as its pages were taken.
  void make_room() {
    for (auto job = running_.begin(); job != running_.end();) {
      if (cache().grow(job->cached, job->generation.tokens().size())) {
        ++job;
        continue;
      }
      const auto youngest = std::prev(running_.end());
      if (job == youngest) job = running_.end();
      send_back(youngest);
    }
  }

  /// In order of arrival, while the cache has room for the job's tokens and for each running job to grow by a page.
  /// A context fits the cache, so a job that finds no room even alone was refused by the system.
  void admit() {
    for (auto job = waiting_.begin(); job != waiting_.end();) {
      const std::span<const Token> tokens = job->generation.tokens();
      const std::span<const CacheToken> prefix = job->names().first(job->generation.next_output());
      if (is_about_to_be_cached(prefix, job->key)) {
        ++job;
        continue;
      }
      const auto opened = cache().open(prefix, tokens.size(), running_.size(), job->key, batch_.abandon);
      if (!opened) {
        if (!running_.empty()) return;
        fail_for_memory(*job);
        job = waiting_.erase(job);
        continue;
      }
      job->cached = *opened;
      if (!job->reused) job->reused = job->evaluated();
      const size_t first_on_disk = options().disk_cache.empty() ? SIZE_MAX : DiskCache::kShortest;
      for (const size_t length : choose_checkpoints(tokens.first(job->generation.prompt_size()), model_->tokenizer,
                                                    setup_.cache_shape, first_on_disk))
        cache().add_checkpoint(job->cached, length);
      cache().add_checkpoint(job->cached, job->phases.offloaded_end());  // where a longer prompt will differ
      speculator_->costs().interrupt();
      running_.splice(running_.end(), waiting_, job++);
    }
  }

  /// Whether a running job has yet to evaluate enough of this prefix to be worth waiting a step for. It then keeps a
  /// checkpoint at the prefix's end.
  bool is_about_to_be_cached(std::span<const CacheToken> prefix, const PageCache::Key& key) {
    constexpr size_t kWorthAStep = CacheShape::kNear;
    std::optional<size_t> cached;
    return std::ranges::any_of(running_, [&](Job& job) {
      if (job.pending() < kWorthAStep || job.key != key) return false;
      const size_t coming = common_length(prefix, job.names());
      if (coming < kWorthAStep) return false;
      if (!cached) cached = cache().cached_length(prefix, key);
      if (coming < *cached + kWorthAStep || coming <= job.evaluated()) return false;
      cache().add_checkpoint(job.cached, coming, kWorthAStep);
      return true;
    });
  }

  Phase answer_phase() const { return setup_.has_phases ? Phase::decode : Phase::prefill; }

  /// A step has tokens of one phase, so the phases take turns.
  Phase next_phase() const {
    Phase phase = batch_.phase;
    for (size_t turn = 0; turn < kPhases; ++turn) {
      phase = static_cast<Phase>((static_cast<size_t>(phase) + 1) % kPhases);
      if (std::ranges::any_of(running_, [&](const Job& job) { return job.phase() == phase; })) break;
    }
    return phase;
  }

  /// Jobs that are generating go first, so that a long prompt does not stall them, or those of another engine.
  void gather(bool is_contended) {
    clear_rows(batch_);
    batch_.phase = next_phase();
    outputs_.clear();
    scales_.clear();
    is_token_.clear();
    image_rows_.clear();
    for (Job& job : running_) {
      job.step_start = job.evaluated();
      job.track.draft.clear();
    }
    constexpr size_t kLongestForcedRun = 128;  // a job with more has lost its cache
    const auto is_generating = [&](const Job& job) {
      return job.phase() == answer_phase() && job.pending() <= (job.generation.is_answering() ? kLongestForcedRun : 1);
    };
    const bool holds_others_up = is_contended || std::ranges::any_of(running_, is_generating);
    // Beside a prompt the step is bound by arithmetic, and a draft token costs as much as a real token.
    if (options().speculate && std::ranges::all_of(running_, is_generating)) draft();
    const size_t most = batch_.phase == Phase::decode ? setup_.most_outputs : options().batch_size;
    for (Job& job : running_) {
      if (job.phase() == batch_.phase && is_generating(job)) add_rows(job, most);
    }
    // An offloaded step takes about as long for a few tokens as for all.
    const bool interleaves = interleaved_ > 0 && holds_others_up && batch_.phase == Phase::prefill;
    const size_t rows = std::min(most, interleaves ? batch_.tokens.size() + interleaved_ : SIZE_MAX);
    for (Job& job : running_) {
      if (job.evaluated() == job.step_start && job.phase() == batch_.phase && !job.has_failed) add_rows(job, rows);
    }
  }

  /// The job's pending tokens, as far as they fit in a batch of `rows`, and then the draft.
  void add_rows(Job& job, size_t rows) {
    const size_t start = job.evaluated();
    const size_t first_output = std::max(start, job.generation.next_output());
    const auto room = std::min<size_t>({job.pending(), std::min(end_of_factors(job), job.phases.end_at(start)) - start,
                                        left_after(rows, batch_.tokens.size()),
                                        first_output - start + setup_.most_outputs - outputs_.size()});
    const PromptImages::Stretch stretch = job.images.stretch_from(start, room);
    const size_t count = stretch.count;
    std::vector<Token>& draft = job.track.draft.tokens;
    if (count < job.pending()) draft.clear();
    if (room == 0 || batch_.tokens.size() + count > options().batch_size || !add_image_rows(job, count + draft.size()))
      return;
    const auto take = [&](auto& segment, auto all) {
      segment.assign(&all[start], &all[start] + count);
      segment.insert(segment.end(), draft.begin(), draft.end());
    };
    take(segment_, std::span(job.generation.tokens()));
    take(names_, job.names());
    job.phases.mark(std::span(names_).subspan(count), start + count);
    job.first_draft = start + count;
    job.drafted += draft.size();
    for (size_t at = first_output; at < start + segment_.size(); ++at) {
      batch_.outputs.push_back(batch_.tokens.size() + at - start);
      outputs_.push_back({&job, at});
    }
    for (size_t row = 0; row < segment_.size(); ++row)
      std::ranges::copy(job.key.adapter_scales, std::back_inserter(scales_));
    add_segment(batch_, cache(), job.cached, segment_, names_, {batch_.abandon != nullptr, draft.size()});
    batch_.segments.back().is_bidirectional = stretch.is_bidirectional;
    batch_.segments.back().coordinates = job.images.coordinates();
  }

  /// For the job's next rows, which are tokens or parts of its images. False if they cannot be had.
  bool add_image_rows(Job& job, size_t count) {
    if (!model_->tower) return true;
    const size_t first = batch_.tokens.size();
    const size_t width = model_->tower->width();
    const auto resize = [&](size_t rows) {
      is_token_.resize(rows, 1);
      image_rows_.resize(rows * width);
    };
    resize(first + count);
    bool is_written = false;
    const auto write = [&] {
      is_written =
          job.images.write_rows(job.evaluated(), std::span(is_token_).subspan(first),
                                std::span(image_rows_).subspan(first * width), *image_encoder_, batch_.abandon);
    };
    try {
      if (!has_memory_for(write)) fail_for_memory(job);
    } catch (const UsageError& error) {
      job.has_failed = true;
      updates_.push_back({.request = job.generation.id(), .finish = Finish::length, .error = error.what()});
    }
    if (!is_written) resize(first);
    return is_written;
  }

  /// Gives drafts to the jobs, which are all generating, if the step has rows to spare.
  void draft() {
    size_t rows = 0;
    candidates_.clear();
    for (Job& job : running_) {
      const size_t end = std::min(job.generation.most_evaluated(), end_of_factors(job));
      candidates_.push_back({job.generation, job.track,
                             std::min<size_t>(kLongestDraft, left_after(end, job.generation.tokens().size()))});
      rows += job.pending();
    }
    if (rows == 0 || rows >= setup_.most_outputs) return;
    speculator_->draft(candidates_, rows, setup_.most_outputs - rows, batch_.abandon);
    for (Job& job : running_) {
      const auto fits = [&](size_t length) {
        return cache().grow(job.cached, job.generation.tokens().size() + length) &&
               cache().prepare_undo(job.cached, length);
      };
      std::vector<Token>& draft = job.track.draft.tokens;
      while (!draft.empty() && !fits(draft.size())) draft.resize(draft.size() / 2);
    }
  }

  /// From a GPU, whole rows of logits would take longer to fetch and search than a layer takes to run.
  Batch::TopK top_k() const {
    size_t longest = 0;
    for (const Output& output : outputs_) {
      const size_t length = output.job->generation.device_top_k();
      if (length == 0 || length > setup_.backend->largest_top_k()) return {};
      longest = std::max(longest, length);
    }
    return {model_->network.logits, model_->tokenizer.size(), longest};
  }

  std::optional<Update> accept(Generation& generation, size_t row) {
    if (batch_.top_k.count > 0) {
      setup_.backend->read_top_k(row, entries_);
      return generation.accept(entries_.numbers, entries_.columns);
    }
    const size_t width = model_->vocabulary_size();
    return generation.accept(setup_.backend->read(model_->network.logits).subspan(row * width, width));
  }

  void evaluate() {
    batch_.top_k = top_k();
    if (const std::optional<Value>& given = model_->network.graph.adapter_scales())
      setup_.backend->write(*given, scales_);
    if (const std::optional<ModelGraph::ImageInputs>& given = model_->network.images) {
      setup_.backend->write(given->is_token, is_token_);
      setup_.backend->write(given->rows, image_rows_);
    }
    const Stopwatch stopwatch;
    const bool had_memory = has_memory_for([&] { setup_.backend->step(batch_); });
    const double seconds = stopwatch.seconds();
    model_->checkpoint.watch.check();
    if (!had_memory) {
      // A step's working memory grows with each sequence's rows and length.
      const auto need = [](const Job& job) { return (job.evaluated() - job.step_start) * job.evaluated(); };
      fail_for_memory(*std::ranges::max_element(running_, {}, need));
    }
    if (!had_memory || batch_.abandoned()) {
      for (Job& job : running_) cache().truncate(job.cached, job.step_start);
      return;
    }
    take_outputs();
    if (outputs_.size() == batch_.tokens.size() && batch_.phase == answer_phase())
      speculator_->costs().record(outputs_.size(), seconds);
    if (const Job& job = running_.front(); running_.size() == 1 && job.generation.goes_on() && !job.has_failed)
      speculator_->follow(job.generation, job.step_start, job.evaluated());
  }

  void take_outputs() {
    for (size_t row = 0; row < outputs_.size(); ++row) {
      const auto [job, position] = outputs_[row];
      Generation& generation = job->generation;
      if (position >= job->evaluated() || job->has_failed) continue;
      if (generation.finished() || job->cached->tokens[position] != job->names()[position]) {
        cache().truncate(job->cached, position);  // a wrong draft token, or a stop string among forced tokens
        continue;
      }
      if (position >= job->first_draft) ++job->accepted;
      std::optional<Update> update;
      if (!has_memory_for([&] { update = accept(generation, row); })) fail_for_memory(*job);
      if (update) updates_.emplace_back(std::move(*update)).reused_tokens = *job->reused;
    }
  }

  template <class Predicate>
  void retire(const Predicate& is_done) {
    for (const Job& job : running_) {
      if (!is_done(job)) continue;
      cache().close(job.cached);
      speculator_->costs().interrupt();
      if (options().speculate) has_memory_for([&] { speculator_->remember(job.generation); });
      if (job.drafted > 0) log::debug("{} of {} draft tokens were accepted", job.accepted, job.drafted);
    }
    running_.remove_if(is_done);
  }

  std::shared_ptr<const LoadedModel> model_;
  EngineOptions given_;
  Setup setup_;
  /// Other threads may read them, so those from before the loss of a GPU stay as they were.
  std::list<EngineOptions> all_options_;
  std::atomic<const EngineOptions*> in_force_ = nullptr;
  // These are missing from the loss of a GPU until the next step.
  std::optional<CacheKeeper> keeper_;
  std::optional<Speculator> speculator_;
  std::optional<ImageEncoder> image_encoder_;
  size_t interleaved_ = 0;
  uint64_t next_id_ = 0;
  std::list<Job> waiting_;
  std::list<Job> running_;

  Batch batch_;
  std::vector<Speculator::Candidate> candidates_;
  std::vector<Token> segment_;
  std::vector<CacheToken> names_;             ///< of the segment's tokens
  std::vector<float> is_token_, image_rows_;  ///< for each row
  std::vector<float> scales_;                 ///< of the adapters, for each row
  std::vector<Output> outputs_;
  Backend::Entries entries_;
  std::vector<Update> updates_;
};

Engine::Engine(const Model& model, const EngineOptions& options)
    : scheduler_(std::make_unique<Scheduler>(internals(model), options)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

uint64_t Engine::submit(Request request) { return scheduler_->submit(std::move(request)); }
void Engine::cancel(uint64_t request) { scheduler_->cancel(request); }
void Engine::interleave(size_t prompt_tokens) { scheduler_->interleave(prompt_tokens); }
bool Engine::idle() const { return scheduler_->idle(); }
std::span<const Update> Engine::step(const std::atomic<bool>* abandon) { return scheduler_->step(abandon); }
const EngineOptions& Engine::options() const { return scheduler_->options(); }

}  // namespace infer
