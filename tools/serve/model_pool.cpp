#include "tools/serve/model_pool.h"

#include "backend/gpu.h"
#include "base/at_exit.h"
#include "base/log.h"
#include "library/facts.h"
#include "tools/serve/model_facts.h"

namespace infer::cli {
namespace {

/// Beside a few answers, this many tokens of a prompt take a CPU about as long as three of their own steps.
constexpr size_t kInterleavedOnCpu = 32;

struct NoRoom {};

void describe_device(const ServedModel& served, api::ModelCard& card) {
  const EngineOptions& options = served.options();
  const size_t layers = layer_count(served.model);
  card.device = options.device;
  card.bytes_on_gpu = names_gpu(options.device) ? card.bytes * options.gpu_layers.value_or(layers) / layers : 0;
}

}  // namespace

ModelPool::ModelPool(const GenerationFlags& flags, const Options& options, Metrics& metrics)
    : flags_(flags), options_(options), metrics_(metrics), runtime_({flags.threads(), options.memory}) {}

ModelPool::Slots::iterator ModelPool::slot_of(const Listing& listing) {
  return std::ranges::find_if(slots_, [&](const Slot& slot) { return slot.card.name == listing.name; });
}

ModelPool::Lease ModelPool::lease(const Listing& listing) {
  const auto slot = slot_of(listing);
  if (slot == slots_.end() || slot->is_leaving) return nullptr;
  ++slot->users;
  slot->is_unwanted = false;
  slots_.splice(slots_.begin(), slots_, slot);
  return {slot->model.get(), [this, slot](ServedModel* /*model*/) {
            std::unique_lock lock(mutex_);
            slots_.splice(slots_.begin(), slots_, slot);
            has_changed_.notify_all();
            if (--slot->users == 0 && slot->is_unwanted && !slot->is_leaving) remove(slot, lock, "as a client asked");
          }};
}

/// Its engine may still have pages to write to the disk cache, so the lock is given up meanwhile.
void ModelPool::remove(Slots::iterator slot, std::unique_lock<std::mutex>& lock, const char* reason) {
  Slots leaving;
  leaving.splice(leaving.end(), slots_, slot);
  ++unloading_;
  lock.unlock();
  slot->model.reset();
  log::info("unloaded {}, {}", slot->card.name, reason);
  lock.lock();
  --unloading_;
  has_changed_.notify_all();
}

ModelPool::Lease ModelPool::find(const Listing& listing) {
  const std::scoped_lock lock(mutex_);
  return lease(listing);
}

void ModelPool::wait_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& holds,
                           const std::function<void()>& while_waiting) {
  while (!has_changed_.wait_for(lock, std::chrono::milliseconds(50), holds)) while_waiting();
}

void ModelPool::make_room_for(const Model& model, const std::function<void()>& while_waiting) {
  std::unique_lock lock(mutex_);
  const auto last_idle = [&] { return std::ranges::find(slots_.rbegin(), slots_.rend(), 0U, &Slot::users); };
  while (true) {
    wait_until(
        lock, [&] { return unloading_ == 0; }, while_waiting);
    if (slots_.empty() || runtime_.has_room_for(model)) return;
    if (last_idle() != slots_.rend()) {
      remove(std::prev(last_idle().base()), lock, "to make room");
      continue;
    }
    // It takes no new requests, or a steady stream of them would keep this one waiting for ever.
    Slot& busy = slots_.back();
    busy.is_leaving = true;
    const AtExit stays([&] { busy.is_leaving = false; });
    const size_t loaded = slots_.size();
    wait_until(
        lock, [&] { return last_idle() != slots_.rend() || slots_.size() < loaded; }, while_waiting);
  }
}

std::unique_ptr<ServedModel> ModelPool::open(const Listing& listing,
                                             const std::function<void(const Model&)>& make_room) {
  const Model model = listing.source.open_to_run();
  if (!model.generates_text()) {
    make_room(model);
    return std::make_unique<ServedModel>(model, flags_.embedder_options(model, runtime_));
  }
  Generator generator = flags_.open(listing.source, model, runtime_, make_room);
  generator.check();
  generator.chat.interleave(
      options_.interleaved.value_or(names_gpu(generator.chat.options().device) ? 0 : kInterleavedOnCpu));
  return std::make_unique<ServedModel>(std::move(generator), options_.limits, metrics_);
}

ModelPool::Slot ModelPool::load(const Listing& listing, const std::function<void(const Model&)>& make_room) {
  std::unique_ptr<ServedModel> served = open(listing, make_room);
  const Model& model = served->model;
  const EngineOptions& options = served->options();
  api::ModelCard card = card_of(checkpoint_of(model));
  card.name = listing.name;
  card.context = options.context_size;
  describe_device(*served, card);
  if (options_.memory != 0 && card.bytes > options_.memory && !has_experts_to_stream(model))
    log::warning("{} alone takes {}, which is more than --memory", card.name, human_bytes(card.bytes));
  log::info("loaded {}, with a context of {} tokens", card.name, card.context);
  return {std::move(card), std::move(served)};
}

ModelPool::Lease ModelPool::use(const Listing& listing, const std::function<void()>& while_waiting) {
  Lease found;  // before the lock, which its end takes
  std::unique_lock lock(mutex_);
  if (waiting_ >= options_.limits.parallel + options_.limits.queue) throw full_queue();
  ++waiting_;
  ++metrics_.waiting;
  const AtExit waits_no_more([&] {
    --waiting_;
    --metrics_.waiting;
  });
  wait_until(
      lock, [&] { return (found = lease(listing)) || !is_loading_; }, while_waiting);
  if (found) return found;

  is_loading_ = true;
  const AtExit done([&] {
    if (!lock) lock.lock();
    is_loading_ = false;
    has_changed_.notify_all();
  });
  lock.unlock();
  try {
    // A model that fails at each try must not push the others out each time, so it first shows that it works.
    if (failed_.contains(listing.name)) open(listing, [](const Model& /*model*/) {});
    Slot slot = load(listing, [&](const Model& model) { make_room_for(model, while_waiting); });
    failed_.erase(listing.name);
    lock.lock();
    slots_.push_front(std::move(slot));
  } catch (const std::exception& error) {
    failed_.insert(listing.name);
    throw failure_to_load(listing.name, error);
  }
  return lease(listing);
}

void ModelPool::preload(const Listing& listing) {
  try {
    slots_.push_back(load(listing, [&](const Model& model) {
      if (!slots_.empty() && !runtime_.has_room_for(model)) throw NoRoom();
    }));
  } catch (const NoRoom&) {
    log::info("{} does not fit beside the others, so it is loaded when it is asked for", listing.name);
  }
}

void ModelPool::unload(const Listing& listing) {
  const Lease last = find(listing);
  const std::scoped_lock lock(mutex_);
  if (last) slot_of(listing)->is_unwanted = true;
}

std::vector<api::ModelCard> ModelPool::loaded_cards() {
  const std::scoped_lock lock(mutex_);
  std::vector<api::ModelCard> cards;
  for (const Slot& slot : slots_) {
    cards.emplace_back(slot.card).requests = slot.users;
    if (!slot.card.is_encoder) describe_device(*slot.model, cards.back());  // its GPU may have been lost
  }
  return cards;
}

void ModelPool::check_files() {
  const std::scoped_lock lock(mutex_);
  const auto has_changed = [](const Slot& slot) { return slot.model->watch.refusal().has_value(); };
  if (!slots_.empty() && std::ranges::all_of(slots_, has_changed)) slots_.front().model->watch.check();
}

}  // namespace infer::cli
