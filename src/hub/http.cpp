#include "hub/http.h"

#include <curl/curl.h>

#include <exception>

#include "base/shared_library.h"
#include "base/strings.h"
#include "hub/names.h"

namespace infer::hub {
namespace {

using Clock = std::chrono::steady_clock;

#ifdef _WIN32  // which has no libcurl, so the program carries it
#define INFER_CURL(name) decltype(&curl_##name) name = curl_##name
#else
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares that name
#define INFER_CURL(name) decltype(&curl_##name) name = curl_library()["curl_" #name]

SharedLibrary curl_library() {
#ifdef __APPLE__
  constexpr const char* kLibrary = "libcurl.4.dylib";
#else
  constexpr const char* kLibrary = "libcurl.so.4";
#endif
  return {kLibrary, str("downloads need {}, which cannot be loaded; install curl", kLibrary)};
}
#endif

/// One request in flight, as libcurl's callbacks see it.
struct Exchange {
  const Receiver& receive;
  const Heartbeat& heartbeat;
  std::chrono::seconds timeout;
  Clock::time_point last_heard = Clock::now();
  Response response;
  std::exception_ptr thrown;
  bool timed_out = false;

  /// An exception must not pass through libcurl's frames: it waits here while libcurl gives up.
  template <class Work>
  bool attempt(Work work) {
    try {
      if (!thrown) work();
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  }

  void add_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      response = {.status = std::strtol(std::string(line.substr(line.find(' ') + 1)).c_str(), nullptr, 10)};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
  }

  static size_t on_header(char* data, size_t /*one*/, size_t size, Exchange* self) {
    self->last_heard = Clock::now();
    return self->attempt([&] { self->add_header({data, size}); }) ? size : 0;
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, Exchange* self) {
    if (!self->response.succeeded()) return size;
    const bool taken = self->attempt([&] { self->receive(self->response, {data, size}); });
    self->last_heard = Clock::now();
    return taken ? size : 0;
  }

  static int on_progress(Exchange* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    self->timed_out = Clock::now() - self->last_heard > self->timeout;
    return !self->attempt([&] { self->heartbeat(); }) || self->timed_out;
  }
};

}  // namespace

struct Http::Curl {
  INFER_CURL(easy_init);
  INFER_CURL(easy_cleanup);
  INFER_CURL(easy_reset);
  INFER_CURL(easy_setopt);
  INFER_CURL(easy_perform);
  INFER_CURL(easy_getinfo);
  INFER_CURL(easy_strerror);
  INFER_CURL(slist_append);
  INFER_CURL(slist_free_all);
  std::unique_ptr<CURL, decltype(easy_cleanup)> handle{easy_init(), easy_cleanup};

  template <class Value>
  void set(CURLoption option, Value value) {
    easy_setopt(handle.get(), option, value);
  }

  template <class Value>
  Value get(CURLINFO what) {
    Value value{};
    easy_getinfo(handle.get(), what, &value);
    return value;
  }
};

Http::Http(std::chrono::seconds timeout, Heartbeat heartbeat)
    : curl_(std::make_unique<Curl>()), timeout_(timeout), heartbeat_(std::move(heartbeat)) {}

Http::~Http() = default;

Response Http::send(const std::string& url, const std::vector<std::string>& headers, const Receiver& receive) {
  std::unique_ptr<curl_slist, decltype(curl_->slist_free_all)> list(nullptr, curl_->slist_free_all);
  for (const std::string& header : headers) list.reset(curl_->slist_append(list.release(), header.c_str()));

  Exchange exchange{.receive = receive, .heartbeat = heartbeat_, .timeout = timeout_};
  curl_->set(CURLOPT_URL, url.c_str());
  curl_->set(CURLOPT_NOBODY, receive ? 0L : 1L);
  curl_->set(CURLOPT_HTTPHEADER, list.get());
  curl_->set(CURLOPT_USERAGENT, "infer/" INFER_VERSION);
  curl_->set(CURLOPT_BUFFERSIZE, 512L << 10);
  curl_->set(CURLOPT_HEADERFUNCTION, &Exchange::on_header);
  curl_->set(CURLOPT_HEADERDATA, &exchange);
  curl_->set(CURLOPT_WRITEFUNCTION, &Exchange::on_body);
  curl_->set(CURLOPT_WRITEDATA, &exchange);
  curl_->set(CURLOPT_XFERINFOFUNCTION, &Exchange::on_progress);
  curl_->set(CURLOPT_XFERINFODATA, &exchange);
  curl_->set(CURLOPT_NOPROGRESS, 0L);

  const CURLcode outcome = curl_->easy_perform(curl_->handle.get());
  const bool sent = curl_->get<long>(CURLINFO_REQUEST_SIZE) > 0;
  if (const char* target = curl_->get<char*>(CURLINFO_REDIRECT_URL)) exchange.response.redirect = target;
  if (exchange.response.headers.contains("retry-after"))
    exchange.response.retry_after = std::chrono::seconds(curl_->get<curl_off_t>(CURLINFO_RETRY_AFTER));
  curl_->easy_reset(curl_->handle.get());  // it points into this frame

  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  if (outcome == CURLE_OK) return exchange.response;
  const std::string host = printable(origin_of(url));
  const std::string reason =
      exchange.timed_out ? str("nothing came for {} s", timeout_.count()) : curl_->easy_strerror(outcome);
  if (!sent) throw Unreachable("{} cannot be reached ({}); check the network", host, reason);
  throw NetworkError("the connection to {} broke ({}); try again", host, reason);
}

std::string_view origin_of(std::string_view url) { return url.substr(0, url.find('/', url.find("://") + 3)); }

}  // namespace infer::hub
