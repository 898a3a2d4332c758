// A connection's socket, as a stream for Beast. Asio is heavy to compile, so this is for http.cpp alone.
#pragma once

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>

#include "base/sockets.h"
#include "tools/serve/connections.h"

namespace infer::cli {

/// For a short while, so that the caller can look at the clock and at whether to stop.
inline bool wait_for(auto& socket, Direction direction) {
  constexpr int kMilliseconds = 100;
  return wait_until_ready(socket.native_handle(), direction, kMilliseconds);
}

/// Its reading and writing give up at a deadline. Once it is displaced, reading waits for nothing more.
class TimedSocket {
  using Clock = std::chrono::steady_clock;
  using Result = boost::system::error_code;

 public:
  static constexpr auto kDisplaced = boost::asio::error::operation_aborted;

  TimedSocket(boost::asio::ip::tcp::socket connected, Connections& all)
      : seat(all, connected.native_handle()), socket(std::move(connected)) {
    Result ignored;
    socket.non_blocking(true, ignored);
    socket.set_option(boost::asio::ip::tcp::no_delay(true), ignored);
  }
  ~TimedSocket() { seat.forget_socket(); }

  size_t read_some(const auto& buffers, Result& error) {
    return retry(Direction::in, error, [&] {
      const size_t bytes = socket.read_some(buffers, error);
      if (error == boost::asio::error::would_block && seat.is_displaced()) error = kDisplaced;
      return bytes;
    });
  }
  size_t write_some(const auto& buffers, Result& error) {
    return retry(Direction::out, error, [&] { return socket.write_some(buffers, error); });
  }
  // Beast asks for these, and does not call them.
  size_t read_some(const auto& buffers);
  size_t write_some(const auto& buffers);

  /// Closing with unread input would reset the connection, and the client might lose the response. So this drops what
  /// comes, until the client pauses.
  void drain(Clock::duration longest) {
    constexpr std::chrono::seconds kPause(1);
    Result error;
    socket.shutdown(boost::asio::socket_base::shutdown_send, error);
    std::array<char, 16 << 10> dropped{};
    for (const auto end = Clock::now() + longest; !error;) {
      deadline = std::min(end, Clock::now() + kPause);
      retry(Direction::in, error, [&] { return socket.read_some(boost::asio::buffer(dropped), error); });
    }
  }

  Connections::Seat seat;  ///< outlasts the socket, since the server may end as soon as the last seat is free
  boost::asio::ip::tcp::socket socket;
  Clock::time_point deadline;

 private:
  template <class Attempt>
  size_t retry(Direction direction, Result& error, const Attempt& attempt) {
    while (Clock::now() < deadline) {
      const size_t bytes = attempt();
      if (bytes > 0) seat.note_activity();
      if (error != boost::asio::error::would_block && error != boost::asio::error::interrupted) return bytes;
      wait_for(socket, direction);
    }
    error = boost::asio::error::timed_out;
    return 0;
  }
};

}  // namespace infer::cli
