// HTTP/1.1 with a thread for each connection. Boost.Beast is heavy to compile, so only http.cpp sees it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/refusal.h"

namespace infer::cli {

using api::Refusal;

constexpr const char* kJsonType = "application/json";
constexpr size_t kLargestBody = 8 << 20;
/// Unlike text, an image takes little more memory than it has in the body.
constexpr size_t kLargestBodyWithImages = 64 << 20;
constexpr size_t kLargestHeader = 16 << 10;

/// The client has closed the connection, or has stopped reading.
struct ClientGone {};

/// One request and its response.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// These four throw a Refusal if the header could not be read.
  virtual std::string method() const = 0;
  /// Without the query.
  virtual std::string path() const = 0;
  /// Of the query. Empty if it is absent.
  virtual std::string parameter(std::string_view name) const = 0;
  virtual std::optional<std::string> header(const char* name) const = 0;
  /// Reads it. Throws a Refusal if it is too large or too slow. As it arrives, `reserve` is told the bytes that it is
  /// about to take, and may throw.
  virtual std::string body(size_t largest, const std::function<void(size_t bytes)>& reserve) = 0;
  /// From now until the response has been sent, a new connection cannot displace this one. Throws a Refusal if too many
  /// have asked for that.
  virtual void keep_connection() = 0;

  virtual void set_header(const char* name, const std::string& value) = 0;
  virtual void respond(int status, const char* type, std::string_view body) = 0;
  /// The first piece starts a response of this type. No piece may be empty.
  virtual void stream(const char* type, std::string_view piece) = 0;
  virtual void end_stream() = 0;
  virtual bool is_streaming() const = 0;
  /// Throws ClientGone if so, as do those that write.
  virtual void check_client() = 0;
};

class HttpServer {
 public:
  struct Limits {
    size_t connections;            ///< more than Connections::kSpare
    std::chrono::seconds timeout;  ///< for a whole request to arrive, and for each piece of a response to leave
  };

  /// Starts listening. The port 0 takes any that is free.
  HttpServer(const std::string& host, uint16_t port, Limits limits);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  std::string url() const;
  bool is_loopback() const;

  /// Once `stop` is set, it stops listening, and returns when the requests that have begun are answered.
  void run(const std::function<void(Exchange&)>& handle, const std::atomic<bool>& stop);

 private:
  struct Listener;
  std::unique_ptr<Listener> listener_;
  Limits limits_;
};

}  // namespace infer::cli
