#include "backend/cpu/weight_cache.h"

#include <cmath>

#include "base/thread_pool.h"

namespace infer::cpu {
namespace {

/// An SSD needs several requests at a time to reach its rate.
constexpr size_t kReaders = 8;
constexpr size_t kSector = UncachedFile::kAlignment;

/// So that the system does not offer it to another model before it is filled.
void take_memory(std::span<std::byte* const> slots, size_t slot_bytes) {
  ThreadPool(kReaders).for_each(slots.size(), [&](size_t i, size_t /*thread*/) {
    for (size_t at = 0; at < slot_bytes; at += kSector) slots[i][at] = {};
  });
}

}  // namespace

WeightCache::WeightCache(std::span<const Tensor* const> matrices, uint64_t bytes) {
  std::map<size_t, size_t> counts;  // by the size of a slot
  uint64_t total = 0;
  for (const Tensor* matrix : matrices) {
    const MappedFile* file = file_of(matrix->view);
    if (file == nullptr || entries_.contains(matrix->view.get())) continue;
    const size_t slot_bytes = round_up(matrix->bytes(), kSector) + kSector;
    Entry& entry = *(entries_[matrix->view.get()] = std::make_unique<Entry>());
    entry.file = &files_.try_emplace(file, *file).first->second;
    entry.offset = matrix->view.get() - file->bytes().data();
    entry.bytes = matrix->bytes();
    entry.pool = &pools_[slot_bytes];
    ++counts[slot_bytes];
    total += slot_bytes;
  }
  for (auto& [slot_bytes, pool] : pools_) {
    pool.free.resize(static_cast<size_t>(counts[slot_bytes] * std::min(1.0, 1.0 * bytes / total)));
    pool.memory = Buffer(pool.free.size() * slot_bytes);
    for (size_t i = 0; i < pool.free.size(); ++i) pool.free[i] = pool.memory.data() + i * slot_bytes;
    take_memory(pool.free, slot_bytes);
  }
  try {
    while (readers_.size() < kReaders) readers_.emplace_back([this] { read_requests(); });
  } catch (...) {
    stop();
    throw;
  }
}

void WeightCache::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  requested_.notify_all();
  for (std::thread& reader : readers_) reader.join();
}

WeightCache::Entry* WeightCache::find(const Tensor& matrix) const {
  const auto found = entries_.find(matrix.view.get());
  return found == entries_.end() || found->second->bytes != matrix.bytes() ? nullptr : found->second.get();
}

void WeightCache::begin_round(double half_lives) {
  time_ += half_lives;
  std::erase_if(held_, [](Entry* entry) {
    const State state = entry->state;
    if (state == State::reading) return false;
    if (state == State::present) {
      entry->pool->idle.emplace(entry->merit, entry);
    } else {
      entry->pool->free.push_back(std::exchange(entry->slot, nullptr));
    }
    entry->is_held = false;
    return true;
  });
}

void WeightCache::hold(Entry& entry) {
  if (entry.slot == nullptr || entry.is_held) return;
  held_.push_back(&entry);
  entry.is_held = true;
  entry.pool->idle.erase({entry.merit, &entry});
}

void WeightCache::use(const Tensor& matrix, size_t count) {
  Entry* entry = find(matrix);
  if (entry == nullptr) return;
  hold(*entry);
  entry->merit = time_ + std::log2(std::exp2(entry->merit - time_) + count);
}

void WeightCache::request(const Tensor& matrix) {
  Entry* entry = find(matrix);
  if (entry == nullptr || entry->slot != nullptr) return;
  Pool& pool = *entry->pool;
  if (!pool.free.empty()) {
    entry->slot = pool.free.back();
    pool.free.pop_back();
  } else if (!pool.idle.empty()) {
    Entry& least = *pool.idle.extract(pool.idle.begin()).value().second;
    least.state = State::missing;
    entry->slot = std::exchange(least.slot, nullptr);
  } else {
    return;
  }
  hold(*entry);
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(entry);
    entry->state = State::reading;
  }
  requested_.notify_one();
}

bool WeightCache::is_missing(const Tensor& matrix) const {
  const Entry* entry = find(matrix);
  return entry != nullptr && entry->slot == nullptr;
}

bool WeightCache::is_on_its_way(const Tensor& matrix) const {
  const Entry* entry = find(matrix);
  return entry != nullptr && entry->state == State::reading;
}

const std::byte* WeightCache::wait_for(const Tensor& matrix) {
  const Entry* entry = find(matrix);
  if (entry == nullptr) return matrix.view.get();
  if (entry->state == State::reading) {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return entry->state != State::reading; });
  }
  return entry->state == State::present ? entry->slot + entry->offset % kSector : matrix.view.get();
}

void WeightCache::read_requests() {
  std::unique_lock lock(mutex_);
  while (true) {
    requested_.wait(lock, [&] { return is_stopping_ || !requests_.empty(); });
    if (is_stopping_) return;
    Entry& entry = *requests_.front();
    requests_.pop_front();
    lock.unlock();
    const size_t before = entry.offset % kSector;
    const size_t wanted = before + entry.bytes;
    const size_t count = entry.file->read(entry.offset - before, {entry.slot, round_up(wanted, kSector)});
    lock.lock();
    entry.state = count >= wanted ? State::present : State::missing;
    arrived_.notify_one();
  }
}

}  // namespace infer::cpu
