#include "engine/gpu_setup.h"

#include <cmath>
#include <numeric>

#include "backend/cpu.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/cache_fit.h"
#include "engine/gpu_choice.h"
#include "graph/costs.h"

namespace infer {
namespace {

/// For the driver's own needs, and the cache's growing in steps.
constexpr uint64_t kGpuReserve = 600'000'000;

/// A GPU keeps keys and values in one type of at least 8 bits, so it takes the smallest that is as exact as both.
std::string cache_type_on_gpu(const EngineOptions& options) {
  for (const char* type : {"f32", "f16", "auto"}) {
    if (options.cache_type == type || options.value_cache_type == type) return type;
  }
  return "q8_0";
}

BackendOptions limits_on_gpu(const Setup& setup) {
  BackendOptions limits = setup.limits();
  limits.value_cache = limits.cache = cache_encoding(cache_type_on_gpu(setup.options));
  return limits;
}

void refuse_bad_split(const std::vector<float>& shares) {
  const auto is_share = [](float share) { return share >= 0 && std::isfinite(share); };
  if (!std::ranges::all_of(shares, is_share) || (!shares.empty() && std::ranges::max(shares) == 0))
    throw UsageError("a tensor split takes numbers from 0, of which one at least is more, as in 3,1");
}

/// The first GPU does the offloading, and the last holds the head, with any MTP head.
class Division {
 public:
  Division(const LoadedModel& model, const EngineOptions& given, const GpuSample& sample, const GpuChoice& choice,
           Setup& setup)
      : model_(model), graph_(model.network.graph), given_(given), sample_(sample), choice_(choice), setup_(setup) {}

  void apply() {
    const size_t batch_size = setup_.options.batch_size;
    set_batch_size(std::min(batch_size, kLargestGpuBatch));
    choose_cards();
    placement_ = placed();
    try_offloading();
    report();
    if (!placement_.uses_gpu() && !placement_.uses(kOffloaded)) return set_batch_size(batch_size);
    make_backends();
    for (const Card& card : cards_) setup_.gpu_arithmetic += card.gpu.arithmetic();
    setup_.gpu_arithmetic += join(placement_.devices, " ");
    if (placement_.uses_gpu()) resolve_options();
  }

 private:
  struct Card {
    Gpu gpu;
    double share;
    uint64_t room;  ///< for the layers and their cache
  };

  void set_batch_size(size_t tokens) {
    setup_.options.batch_size = tokens;
    setup_.cache_shape.step_tokens = tokens;
  }

  /// Where the CPU holds all the cache, that keeps its own type.
  BackendOptions limits() const { return placement_.uses_gpu() ? limits_on_gpu(setup_) : setup_.limits(); }

  void add_card(const GpuInfo& info, std::optional<double> share) {
    const TestedGpu tested = info.id() == choice_.tested.gpu.info().id() ? choice_.tested : open_tested(info, sample_);
    const uint64_t free = left_after(tested.gpu.free_bytes(), setup_.resources().total().promised_on_gpus[info.id()]);
    const uint64_t room = free - std::min(free / 4, kGpuReserve);
    cards_.push_back({tested.gpu, share.value_or(room + 1.0), room});
    is_exact_ = is_exact_ && tested.is_exact;
  }

  /// One that holds the whole model is faster than several.
  void choose_cards() {
    const std::vector<float>& shares = given_.tensor_split;
    if (shares.size() > choice_.all.size())
      log::warning("the tensor split has {} shares, but there {}", shares.size(),
                   choice_.all.size() == 1 ? "is one GPU" : str("are {} GPUs", choice_.all.size()));
    for (size_t i = 0; i < std::min(shares.size(), choice_.all.size()); ++i) {
      if (shares[i] > 0) add_card(choice_.all[i], shares[i]);
    }
    if (!cards_.empty()) return;
    add_card(choice_.tested.gpu.info(), {});
    if (!choice_.takes_layers || choice_.all.size() == 1 ||
        fitted().gpu_layers >= placer().last_layers(given_.gpu_layers.value_or(SIZE_MAX)).gpu_layers)
      return;
    cards_.clear();
    for (const GpuInfo& info : choice_.all) {
      try {
        add_card(info, {});
      } catch (const Error& error) {
        if (info.id() == choice_.tested.gpu.info().id() || given_.device.find(',') != std::string::npos) throw;
        log::warning("{} is left out, because {}", info.id(), error.what());
      }
    }
  }

  Placer placer() const {
    Placer all = {graph_, limits_on_gpu(setup_), experts_on_cpu(given_), {}};
    for (const Card& card : cards_) {
      all.shares.push_back(card.share);
      all.largest_tensor = std::min(all.largest_tensor, card.gpu.info().largest_tensor);
    }
    return all;
  }

  /// Its embedding stays on the CPU. Nothing if it is not wanted, or would take much of the card.
  std::optional<Placement> mtp_placement() const {
    if (!model_.network.mtp_head || !given_.speculate || given_.draft_model) return std::nullopt;
    const Graph& head = model_.network.mtp_head->graph;
    Placement placement;
    uint64_t shared = 0;
    for (const Graph::Node& node : head.nodes()) {
      const bool may_go = !std::holds_alternative<Embed>(node.op) &&
                          gpu_obstacle(head, node.op, cards_.back().gpu.info().largest_tensor).empty();
      placement.devices.push_back(may_go ? 0 : kOnCpu);
      if (may_go && node.outputs[0] == model_.network.mtp_head->logits) shared = stored_bytes(node.op);
    }
    placement.needs = {gpu_needs(placement.part(head, 0), mtp_limits(limits_on_gpu(setup_)))};
    placement.needs[0].fixed_bytes = left_after(placement.needs[0].fixed_bytes, shared);  // with the model's own head
    return placement.needs[0].fixed_bytes <= cards_.back().room / 8 ? std::optional(placement) : std::nullopt;
  }

  std::vector<uint64_t> rooms() const {
    std::vector<uint64_t> bytes(cards_.size());
    std::ranges::transform(cards_, bytes.begin(), &Card::room);
    if (const std::optional<Placement> mtp = mtp_placement()) bytes.back() -= mtp->needs[0].fixed_bytes;
    bytes.front() = left_after(bytes.front(), offloading_bytes_);
    return bytes;
  }

  Placement fitted() const {
    const size_t tokens =
        given_.context_size != 0 ? given_.context_size : std::min(setup_.options.context_size, kUsefulContext);
    return placer().within(rooms(), least_pages(setup_.cache_shape, tokens));
  }

  Placement placed() const {
    return !choice_.takes_layers ? placer().last_layers(0)
           : given_.gpu_layers   ? placer().last_layers(*given_.gpu_layers)
                                 : fitted();
  }

  /// Offloading wants large steps and room on the card, which may leave more layers to the CPU.
  void try_offloading() {
    if (!given_.offloads_prompts || !is_exact_) return;
    const Placement first = placer().with_offloading(placement_);
    uint64_t stored = 0;
    uint64_t read = 0;
    for (size_t n = 0; n < graph_.nodes().size(); ++n) {
      stored += first.devices[n] == kOffloaded ? stored_bytes(graph_.nodes()[n].op) : 0;
      read += first.devices[n] == kOffloaded ? matrix_bytes(graph_.nodes()[n].op) : 0;
    }
    // Weights that the memory cannot hold would all come from the disk in each step.
    const uint64_t memory = std::min(available_memory() + model_.resident_bytes, setup_.resources().budget);
    if (stored == 0 || stored + kLeftForOthers > memory) return;
    const std::optional<Speeds> speeds = speeds_of(cards_.front().gpu, sample_, &setup_.resources());
    const size_t usual = setup_.options.batch_size;
    for (const size_t batch_size : {given_.batch_size != 0 ? usual : kLargestGpuBatch, usual}) {
      setup_.offloaded_block = speeds ? speeds->tokens_worth_offloading(stored, read, batch_size) : 0;
      if (setup_.offloaded_block == 0) break;
      set_batch_size(batch_size);
      const Placement all = placer().with_offloading(placer().last_layers(0));
      offloading_bytes_ = gpu_needs(all.part(graph_, kOffloaded), limits_on_gpu(setup_)).offloading_bytes;
      Placement tried = placer().with_offloading(placed());
      // It must not cost decoding more than a few layers, or overfill a card.
      const uint64_t room = cards_.front().room;
      if (tried.uses(kOffloaded) && tried.needs.front().fixed_bytes + offloading_bytes_ <= room &&
          (offloading_bytes_ <= room / 8 || tried.gpu_layers == first.gpu_layers)) {
        placement_ = std::move(tried);
        return;
      }
    }
    set_batch_size(usual);
    setup_.offloaded_block = offloading_bytes_ = 0;
  }

  std::string ids() const {
    std::vector<std::string> used;
    for (size_t i = 0; i < cards_.size(); ++i) {
      if (placement_.uses(i)) used.push_back(cards_[i].gpu.info().id());
    }
    return join(used, ",");
  }

  void report() const {
    if (!placement_.obstacle.empty()) log::warning("the layers with {} stay on the CPU", placement_.obstacle);
    if (choice_.takes_layers && placement_.gpu_layers < graph_.layers() && !given_.gpu_layers) {
      const uint64_t room = std::accumulate(cards_.begin(), cards_.end(), uint64_t{0},
                                            [](uint64_t sum, const Card& card) { return sum + card.room; });
      log::write(
          placement_.uses_gpu() ? log::Level::info : log::Level::warning,
          str("{} of {} layers run on {}, with room for {}", placement_.gpu_layers, graph_.layers(),
              cards_.size() == 1 ? cards_[0].gpu.info().name : count_of(cards_.size(), "GPU"), human_bytes(room)));
    }
    if (setup_.offloaded_block > 0)
      log::info("for prompts, in blocks of {} tokens, the CPU's weights pass through {}", setup_.offloaded_block,
                cards_[0].gpu.info().name);
  }

  bool shares_host_memory() const { return cards_.front().gpu.info().kind != GpuInfo::Kind::discrete; }

  /// Gives the limits of the CPU's backends.
  BackendOptions fit_cpu_part() {
    const Graph part = graph_.part([&](size_t node) { return !placement_.is_on_gpu(node); });
    BackendOptions on_cpu = limits();
    if (part.nodes().empty()) return on_cpu;
    refuse_copies_beyond(part, available_memory());
    uint64_t weights = model_.weight_bytes();
    for (const GpuNeeds& each : placement_.needs) weights = left_after(weights, each.fixed_bytes);
    MemoryNeeds needs = memory_needs(part, weights, on_cpu);
    if (shares_host_memory()) {
      needs = memory_needs(model_, on_cpu);
      needs.experts = streamable_bytes(part);
    }
    on_cpu.expert_bytes = fit_to_memory(placement_.uses_gpu() ? "the CPU's part of the model" : "the model", needs,
                                        model_, given_, setup_);
    return on_cpu;
  }

  void make_backends() {
    const BackendOptions on_cpu = fit_cpu_part();
    const std::shared_ptr<ThreadPool>& pool = setup_.resources().pool;
    setup_.backend = make_split_backend(graph_, placement_, [&](const Graph& part, size_t device) {
      if (device == kOnCpu) return make_cpu_backend(part, on_cpu, setup_.options.isa, pool);
      if (device == kOffloaded) return cards_.front().gpu.make_offloading_backend(part, limits(), pool);
      return cards_[device].gpu.make_backend(part, limits());
    });
    setup_.options.device = "cpu";
    const std::optional<Placement> mtp = mtp_placement();
    if (!mtp || placement_.devices.back() != cards_.size() - 1) return;
    has_memory_for([&] {
      setup_.mtp_backend =
          make_split_backend(model_.network.mtp_head->graph, *mtp, [&](const Graph& part, size_t device) {
            return device == kOnCpu ? make_cpu_backend(part, mtp_limits(limits()), setup_.options.isa, pool)
                                    : cards_.back().gpu.make_backend(part, mtp_limits(limits()));
          });
    });
  }

  void resolve_options() {
    EngineOptions& options = setup_.options;
    const std::string type = cache_type_on_gpu(options);
    if (type != options.cache_type || type != options.value_cache_type)
      log::warning("a GPU keeps keys and values in one type of 8 bits or more, so both are {}", type);
    options.value_cache_type = options.cache_type = type;
    options.device = ids();
    options.gpu_layers = placement_.gpu_layers;
    setup_.has_phases = true;
    setup_.is_exact = is_exact_;
    if (!is_exact_) {
      log::info(
          "this driver's rounding depends on the size of a step, so there is no disk cache, and by default no "
          "speculation");
      options.speculate = options.speculate && (options.speculate_on_gpu || options.draft_model);
    }
    size_cache();
  }

  /// Of any kind of page, the largest part that lies in these bytes.
  double share_of_cache(const ByKind<size_t>& part) const {
    const ByKind<size_t> all = setup_.backend->page_bytes();
    double share = 0;
    for (const PageKind kind : kPageKinds) share = std::max(share, all[kind] == 0 ? 0 : 1.0 * part[kind] / all[kind]);
    return share;
  }

  /// All sides' caches grow in step, so the one with the least room for its share sets the size.
  void size_cache() {
    EngineOptions& options = setup_.options;
    std::vector<uint64_t> left = rooms();
    ByKind<size_t> on_host = setup_.backend->page_bytes();
    double most = INFINITY;
    for (size_t i = 0; i < cards_.size(); ++i) {
      const GpuNeeds& needs = placement_.needs[i];
      uint64_t free = left[i] = left_after(left[i], needs.fixed_bytes);
      if (model_.tower) free -= std::min(free / 2, model_.tower->checkpoint.tensor_bytes() + kGpuReserve);
      if (given_.draft_model) free = left_after(free, internals(*given_.draft_model)->checkpoint.tensor_bytes()) / 2;
      if (const double share = share_of_cache(needs.page_bytes); share > 0) most = std::min(most, free / share);
      if (!shares_host_memory()) std::ranges::transform(on_host, needs.page_bytes, on_host.begin(), std::minus());
    }
    if (given_.cache_size == 0 && std::isfinite(most)) {
      if (const double share = share_of_cache(on_host); share > 0) most = std::min(most, options.cache_size / share);
      options.cache_size = std::max<uint64_t>(
          most, CacheLimits{setup_.backend->page_bytes()}.bytes_of(least_pages(setup_.cache_shape, 1)));
    }
    setup_.use.left_on_gpu = 0;
    for (size_t i = 0; i < cards_.size(); ++i) {
      const uint64_t promised = options.cache_size * share_of_cache(placement_.needs[i].page_bytes);
      setup_.use.promised_on_gpus[cards_[i].gpu.info().id()] = promised;
      *setup_.use.left_on_gpu += left_after(left[i], promised);
    }
  }

  const LoadedModel& model_;
  const Graph& graph_;
  const EngineOptions& given_;
  const GpuSample& sample_;
  const GpuChoice& choice_;
  Setup& setup_;
  std::vector<Card> cards_;
  bool is_exact_ = true;
  uint64_t offloading_bytes_ = 0;
  Placement placement_;
};

}  // namespace

void use_gpus(const LoadedModel& model, const EngineOptions& given, Setup& setup) {
  refuse_bad_split(given.tensor_split);
  const GpuSample sample(model.network.graph, limits_on_gpu(setup), setup.options.isa, setup.options.threads);
  const std::optional<GpuChoice> choice = choose_gpu(given, sample, &setup.resources());
  if (!choice) return;
  Setup fresh = {.options = setup.options,
                 .runtime = setup.runtime,
                 .most_outputs = setup.most_outputs,
                 .longest_short_sequence = setup.longest_short_sequence,
                 .cache_shape = setup.cache_shape,
                 .use = setup.use};
  try {
    Division(model, given, sample, *choice, fresh).apply();
    setup = std::move(fresh);
  } catch (const Error& error) {
    // Another program may have taken the memory meanwhile.
    const bool is_of_device =
        dynamic_cast<const GpuLost*>(&error) != nullptr || dynamic_cast<const OutOfMemory*>(&error) != nullptr;
    if (!is_of_device || given.device != "auto" || given.gpu_layers) throw;
    log::warning("the CPU is used, because {}", error.what());
  }
}

}  // namespace infer
