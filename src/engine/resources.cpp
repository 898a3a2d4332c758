#include "engine/resources.h"

#include <utility>

#include "base/machine.h"
#include "engine/loaded_model.h"

namespace infer {

Resources::Resources(const RuntimeOptions& options)
    : pool(std::make_shared<ThreadPool>(threads_or_default(options.threads))),
      budget(options.memory == 0 ? UINT64_MAX : options.memory) {}

Resources::Share::Share(Resources& resources, const Use& use) : resources_(resources) {
  const std::scoped_lock lock(resources_.mutex_);
  use_ = resources_.uses_.insert(resources_.uses_.end(), use);
}

Resources::Share::~Share() {
  const std::scoped_lock lock(resources_.mutex_);
  resources_.uses_.erase(use_);
}

void Resources::Share::set_cache_bytes(uint64_t bytes) {
  const std::scoped_lock lock(resources_.mutex_);
  use_->cache = bytes;
}

Resources::Turn::Turn(Resources& resources, const void* engine) : resources_(resources) {
  std::unique_lock lock(resources_.mutex_);
  const uint64_t own = resources_.turns_asked_++;
  resources_.turn_ended_.wait(lock, [&] { return resources_.turns_ended_ == own; });
  const void* last = std::exchange(resources_.last_engine_, engine);
  is_contended_ = resources_.turns_asked_ > own + 1 || (last != nullptr && last != engine);
}

Resources::Turn::~Turn() {
  const std::scoped_lock lock(resources_.mutex_);
  ++resources_.turns_ended_;
  resources_.turn_ended_.notify_all();
}

Resources::Use Resources::total() const {
  const std::scoped_lock lock(mutex_);
  Use sum;
  for (const Use& use : uses_) {
    sum.weights += use.weights;
    sum.mapped += use.mapped;
    sum.cache += use.cache;
    for (const auto& [device, bytes] : use.promised_on_gpus) sum.promised_on_gpus[device] += bytes;
    if (use.left_on_gpu) sum.left_on_gpu = std::min(*use.left_on_gpu, sum.left_on_gpu.value_or(UINT64_MAX));
  }
  return sum;
}

Runtime::Runtime(const RuntimeOptions& options) : resources_(std::make_shared<Resources>(options)) {}

size_t Runtime::threads() const { return resources_->pool->size(); }

bool Runtime::has_room_for(const Model& model) const {
  const uint64_t weights = internals(model)->weight_bytes();
  const uint64_t first_cache = weights / 8;
  const Resources::Use used = resources_->total();
  return used.weights + used.cache + weights + first_cache <= resources_->budget &&
         used.mapped + internals(model)->bytes_to_read() + first_cache + kLeftForOthers <= available_memory() &&
         weights + first_cache <= used.left_on_gpu.value_or(UINT64_MAX);
}

}  // namespace infer
