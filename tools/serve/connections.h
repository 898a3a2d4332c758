// The open connections. When there are too many, the quietest gives way, so that a new one is always heard.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

#include "base/sockets.h"

namespace infer::cli {

/// Any threads may share it.
class Connections {
 public:
  /// More than `kSpare`. That many can never be kept.
  explicit Connections(size_t most) : most_(most) {}

  static constexpr size_t kSpare = 64;

  /// One connection's place among them.
  class Seat {
   public:
    /// Displaces another if there is no room.
    Seat(Connections& connections, Socket socket);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    void note_activity() { active_ = std::chrono::steady_clock::now(); }
    /// It should then answer and close. If it lingers, its socket is shut down.
    bool is_displaced() const { return is_displaced_; }

    /// Protects it from being displaced, until release(). Gives false if it is too late, or if too many are kept.
    bool keep();
    void release();
    /// Call this before the socket is closed.
    void forget_socket();

   private:
    friend class Connections;

    Connections& connections_;
    std::list<Seat*>::iterator place_;
    Socket socket_;
    bool is_kept_ = false;
    std::atomic<bool> is_displaced_ = false;
    std::atomic<std::chrono::steady_clock::time_point> active_ = std::chrono::steady_clock::now();
  };

  void wait_until_closed();

 private:
  Seat* quietest(bool is_displaced) const;

  size_t most_;
  std::mutex mutex_;  ///< also for the seats
  std::condition_variable closed_;
  std::list<Seat*> seats_;
  size_t kept_ = 0;
  size_t displaced_ = 0;
};

}  // namespace infer::cli
