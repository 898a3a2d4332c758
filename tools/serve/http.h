// HTTP/1.1 with a thread for each connection. Boost.Beast is heavy to compile, so only http.cpp sees it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace infer::cli {

constexpr size_t kLargestBody = 8 << 20;
constexpr size_t kLargestHeader = 16 << 10;

/// A request that is answered with an error.
struct Refusal {
  int status;
  std::string message;
  std::string code;  ///< OpenAI's word for it, if there is one
};

/// The client has closed the connection, or has stopped reading.
struct ClientGone {};

/// One request and its response.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// These three throw a Refusal if the header could not be read.
  virtual std::string method() const = 0;
  /// Without the query.
  virtual std::string path() const = 0;
  virtual std::optional<std::string> header(const char* name) const = 0;
  /// Reads it. Throws a Refusal if it is too large or too slow.
  virtual std::string body() = 0;

  virtual void set_header(const char* name, const std::string& value) = 0;
  virtual void respond(int status, const char* type, std::string_view body) = 0;
  /// The first piece starts a response of server-sent events, and an empty one ends it.
  virtual void stream(std::string_view piece) = 0;
  virtual bool is_streaming() const = 0;
  /// Throws ClientGone if so, as do those that write.
  virtual void check_client() = 0;
};

class HttpServer {
 public:
  struct Limits {
    size_t connections;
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
