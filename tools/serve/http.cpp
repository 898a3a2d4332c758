#include "tools/serve/http.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/percent.h"
#include "base/strings.h"
#include "tools/serve/timed_socket.h"

namespace infer::cli {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kReadBytes = 64 << 10;

class BeastExchange final : public Exchange {
 public:
  BeastExchange(TimedSocket& stream, boost::beast::flat_buffer& buffer, Clock::duration timeout)
      : stream_(stream), buffer_(buffer), timeout_(timeout) {
    parser_.header_limit(kLargestHeader);
    parser_.body_limit(UINT64_MAX);  // until the body is asked for
    stream_.deadline = Clock::now() + timeout_;
    error_code error;
    http::read_header(stream_, buffer_, parser_, error);
    if (error) refusal_ = refusal_for(error);
  }

  /// Whether all of the request has been read.
  bool is_read() const { return !refusal_ && parser_.is_done(); }
  bool may_go_on() const { return is_read() && response_.keep_alive(); }

  std::string method() const override { return std::string(request().method_string()); }
  std::string path() const override { return std::string(request().target().substr(0, request().target().find('?'))); }

  std::string parameter(std::string_view name) const override {
    const std::string target(request().target());
    for (const std::string_view pair : split(after(target, "?"), '&')) {
      if (before(pair, "=") == name) return percent_decoded(replaced(after(pair, "="), "+", " "));
    }
    return "";
  }

  std::optional<std::string> header(const char* name) const override {
    if (request().count(name) > 1) throw Refusal{400, str("the header {} is given twice", name)};
    return request().count(name) == 0 ? std::nullopt : std::optional(std::string(request()[name]));
  }

  std::string body(size_t largest, const std::function<void(size_t)>& reserve) override {
    largest_body_ = largest;
    if (parser_.content_length().value_or(0) > largest) throw refusal_for(http::error::body_limit);
    parser_.body_limit(largest);
    error_code error;
    if (boost::beast::iequals(request()[http::field::expect], "100-continue"))
      asio::write(stream_, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")), error);
    // It grows with what has come, so that a length which is only announced takes nothing.
    const size_t most = parser_.content_length().value_or(largest + 1);
    buffer_.reserve(std::min(most, kReadBytes));
    std::string text;
    for (auto& room = parser_.get().body(); !parser_.is_done(); text.resize(text.size() - room.size)) {
      const size_t filled = text.size();
      const size_t size = std::min(std::max(2 * filled, kReadBytes), most);
      reserve(size);
      text.resize(size);
      room = {.data = text.data() + filled, .size = size - filled};
      http::read(stream_, buffer_, parser_, error);
      if (error && error != http::error::need_buffer) throw refusal_for(error);
    }
    return text;
  }

  void keep_connection() override {
    if (!stream_.seat.keep()) throw refusal_for(TimedSocket::kDisplaced);
  }

  void set_header(const char* name, const std::string& value) override { response_.set(name, value); }

  void respond(int status, const char* type, std::string_view body) override {
    response_.content_length(body.size());
    start(status, type, true);
    if (refusal_ || method() != "HEAD") write(asio::buffer(body));
  }

  void stream(const char* type, std::string_view piece) override {
    const bool has_chunks = request().version() >= 11;
    if (!std::exchange(is_streaming_, true)) {
      response_.chunked(has_chunks);
      set_header("Cache-Control", "no-cache");
      set_header("X-Accel-Buffering", "no");  // for nginx
      start(200, type, has_chunks);
    }
    const std::string framed = has_chunks ? str("{:x}\r\n{}\r\n", piece.size(), piece) : std::string(piece);
    write(asio::buffer(framed));
  }

  void end_stream() override { stream("", ""); }
  bool is_streaming() const override { return is_streaming_; }

  void check_client() override {
    error_code error;
    // The end comes after whatever else the client has sent, which is kept for its next request.
    const size_t room = buffer_.max_size() - buffer_.size();
    if (room == 0) throw ClientGone();
    buffer_.commit(stream_.socket.read_some(buffer_.prepare(std::min(room, kLargestHeader)), error));
    if (error && error != asio::error::would_block) throw ClientGone();
  }

 private:
  const http::request<http::buffer_body>& request() const {
    if (refusal_) throw Refusal(*refusal_);
    return parser_.get();
  }

  Refusal refusal_for(const error_code& error) const {
    if (error == http::error::body_limit) return {413, str("the body is larger than {} bytes", largest_body_)};
    if (error == http::error::header_limit) return {431, str("the header is larger than {} bytes", kLargestHeader)};
    if (error == asio::error::timed_out) return {408, "the request took too long to arrive"};
    if (error == TimedSocket::kDisplaced)
      return {429, "the server has too many connections; try again shortly", "rate_limit_exceeded"};
    if (error == http::error::end_of_stream || error == asio::error::connection_reset) throw ClientGone();
    return {400, "the request is not valid HTTP: " + error.message()};
  }

  void start(int status, const char* type, bool may_keep) {
    response_.result(status);
    response_.set(http::field::content_type, type);
    response_.keep_alive(may_keep && is_read() && request().keep_alive());
    http::response_serializer<http::empty_body> serializer(response_);
    stream_.deadline = Clock::now() + timeout_;
    error_code error;
    http::write_header(stream_, serializer, error);
    if (error) throw ClientGone();
  }

  void write(asio::const_buffer bytes) {
    stream_.deadline = Clock::now() + timeout_;
    error_code error;
    asio::write(stream_, bytes, error);
    if (error) throw ClientGone();
  }

  TimedSocket& stream_;
  boost::beast::flat_buffer& buffer_;
  Clock::duration timeout_;
  std::optional<Refusal> refusal_;
  http::request_parser<http::buffer_body> parser_;
  size_t largest_body_ = 0;
  http::response<http::empty_body> response_;
  bool is_streaming_ = false;
};

struct Connection {
  Connection(tcp::socket socket, Connections& all, Clock::duration limit)
      : stream(std::move(socket), all), timeout(limit) {}

  TimedSocket stream;
  Clock::duration timeout;
  boost::beast::flat_buffer buffer{2 * kLargestHeader + kReadBytes};

  /// One that is displaced before its first request is told why. Later, closing is what a client expects.
  bool waits_for_request(bool is_first, const std::atomic<bool>& stop) {
    for (const auto end = Clock::now() + timeout; !stop && Clock::now() < end;) {
      if (buffer.size() > 0 || wait_for(stream.socket, Direction::in)) return true;
      if (stream.seat.is_displaced()) return is_first;
    }
    return false;
  }

  void serve(const std::function<void(Exchange&)>& handle, const std::atomic<bool>& stop) try {
    for (bool is_first = true; waits_for_request(is_first, stop); is_first = false) {
      BeastExchange exchange(stream, buffer, timeout);
      handle(exchange);
      stream.seat.release();
      if (!exchange.is_read()) stream.drain(timeout);
      if (!exchange.may_go_on()) return;
    }
  } catch (const ClientGone&) {
    log::debug("a client has gone");
  } catch (const std::exception& error) {
    log::warning("a connection failed: {}", error.what());
  }
};

}  // namespace

struct HttpServer::Listener {
  asio::io_context context;
  tcp::acceptor acceptor{context};
  tcp::endpoint endpoint;
};

HttpServer::HttpServer(const std::string& host, uint16_t port, Limits limits)
    : listener_(std::make_unique<Listener>()), limits_(limits) {
  try {
    const auto found = tcp::resolver(listener_->context).resolve(host, std::to_string(port), tcp::resolver::passive);
    tcp::endpoint endpoint = *found.begin();
    for (const auto& each : found) endpoint = each.endpoint().address().is_v4() ? each.endpoint() : endpoint;
    tcp::acceptor& acceptor = listener_->acceptor;
    acceptor.open(endpoint.protocol());
    prepare_to_listen(acceptor.native_handle());
    acceptor.bind(endpoint);
    acceptor.listen();
    acceptor.non_blocking(true);
    listener_->endpoint = acceptor.local_endpoint();
  } catch (const boost::system::system_error& error) {
    throw Error("cannot listen on {} at port {}: {}; choose another --host or --port", quote(host), port,
                error.code().message());
  }
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const asio::ip::address address = listener_->endpoint.address();
  return str("http://{}:{}", address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(),
             listener_->endpoint.port());
}

bool HttpServer::is_loopback() const { return listener_->endpoint.address().is_loopback(); }

void HttpServer::run(const std::function<void(Exchange&)>& handle, const std::atomic<bool>& stop) {
  Connections connections(limits_.connections);
  Listener& listener = *listener_;
  while (!stop) {
    if (!wait_for(listener.acceptor, Direction::in)) continue;
    error_code error;
    tcp::socket socket = listener.acceptor.accept(error);
    if (error == asio::error::no_descriptors) std::this_thread::sleep_for(100ms);
    if (error) continue;
    start_detached_thread(
        [&, connection = std::make_shared<Connection>(std::move(socket), connections, limits_.timeout)] {
          connection->serve(handle, stop);
        });
  }
  listener.acceptor.close();
  connections.wait_until_closed();
}

}  // namespace infer::cli
