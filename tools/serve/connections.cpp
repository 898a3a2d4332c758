#include "tools/serve/connections.h"

#include <utility>

namespace infer::cli {

Connections::Seat* Connections::quietest(bool is_displaced) const {
  Seat* found = nullptr;
  for (Seat* seat : seats_) {
    if (seat->is_kept_ || seat->is_displaced_ != is_displaced) continue;
    if (found == nullptr || seat->active_.load() < found->active_.load()) found = seat;
  }
  return found;
}

void Connections::wait_until_closed() {
  std::unique_lock lock(mutex_);
  closed_.wait(lock, [&] { return seats_.empty(); });
}

Connections::Seat::Seat(Connections& connections, Socket socket) : connections_(connections), socket_(socket) {
  constexpr size_t kMostLingering = 64;
  std::unique_lock lock(connections.mutex_);
  if (connections.displaced_ == kMostLingering) {
    shut_down(connections.quietest(true)->socket_);
    connections.closed_.wait(lock, [&] { return connections.displaced_ < kMostLingering; });
  }
  if (connections.seats_.size() - connections.displaced_ == connections.most_) {
    connections.quietest(false)->is_displaced_ = true;
    ++connections.displaced_;
  }
  place_ = connections.seats_.insert(connections.seats_.end(), this);
}

Connections::Seat::~Seat() {
  release();
  const std::scoped_lock lock(connections_.mutex_);
  connections_.displaced_ -= is_displaced_ ? 1 : 0;
  connections_.seats_.erase(place_);
  connections_.closed_.notify_all();
}

bool Connections::Seat::keep() {
  const std::scoped_lock lock(connections_.mutex_);
  if (is_displaced_ || connections_.kept_ + kSpare >= connections_.most_) return false;
  ++connections_.kept_;
  return is_kept_ = true;
}

void Connections::Seat::release() {
  const std::scoped_lock lock(connections_.mutex_);
  connections_.kept_ -= std::exchange(is_kept_, false) ? 1 : 0;
}

void Connections::Seat::forget_socket() {
  const std::scoped_lock lock(connections_.mutex_);
  socket_ = kNoSocket;
}

}  // namespace infer::cli
