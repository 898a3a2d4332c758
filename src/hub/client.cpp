#include "hub/client.h"

#include <nlohmann/json.hpp>

#include <cctype>
#include <charconv>
#include <optional>
#include <thread>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "base/whole_number.h"
#include "hub/environment.h"

namespace infer::hub {
namespace {

using namespace std::chrono_literals;

constexpr int kMostRedirects = 10;
constexpr int kMostRetries = 4;
constexpr int kMostPages = 200;
constexpr size_t kLargestPage = 32 << 20;
constexpr size_t kLargestList = 128 << 20;
constexpr uint64_t kLargestFile = uint64_t{1} << 44;  // keeps sums of sizes from overflowing

std::string endpoint_unless_offline() {
  if (environment::offline()) throw Unreachable("offline mode is on; unset HF_HUB_OFFLINE to download");
  return environment::endpoint();
}

std::string percent_encoded(std::string_view path) {
  std::string encoded;
  for (const unsigned char c : path) {
    const bool plain = std::isalnum(c) || c == '/' || c == '.' || c == '_' || c == '-';
    encoded += plain ? std::string(1, static_cast<char>(c)) : str("%{:02X}", c);
  }
  return encoded;
}

std::optional<uint64_t> parse_size(std::string_view text) {
  uint64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size() || size > kLargestFile) return std::nullopt;
  return size;
}

std::string bare_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  if (etag.size() >= 2 && etag.starts_with('"') && etag.ends_with('"')) etag = etag.substr(1, etag.size() - 2);
  return std::string(etag);
}

/// The URL in `<URL>; rel="next"`, or nothing on the last page.
std::string next_page(const std::string& links) {
  const size_t relation = links.find("rel=\"next\"");
  const size_t open = links.rfind('<', relation);
  if (relation == std::string::npos || open == std::string::npos) return "";
  return links.substr(open + 1, links.find('>', open) - open - 1);
}

void add_page(Files& files, const std::string& text, const std::string& source) {
  const Json page = parse_json(text, source);
  if (!page.is_array()) throw Error("{} is not a list; check HF_ENDPOINT", source);
  try {
    for (const Json& entry : page) {
      const std::string path = entry.at("path");
      if (entry.at("type") == "file" && is_safe_path(path))
        files[path] = whole_number<uint64_t>(entry.value("size", Json(0)));
    }
  } catch (const Json::exception&) {
    throw Error("{} has a malformed entry; check HF_ENDPOINT", source);
  }
}

}  // namespace

Client::Client(std::string repository, Heartbeat heartbeat)
    : repository_(std::move(repository)),
      endpoint_(endpoint_unless_offline()),
      token_(environment::token()),
      heartbeat_(std::move(heartbeat)),
      http_(environment::timeout(), heartbeat_) {}

Files Client::list_files() {
  const std::string source = str("the hub's file list of {}", repository_);
  Files files;
  std::string url = str("{}/api/models/{}/tree/main?recursive=true", endpoint_, repository_);
  size_t bytes = 0;
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMostPages) throw Error("{} has more than {} pages", source, kMostPages);
    std::string page;
    const Receiver collect = [&](const Response&, std::string_view piece) {
      if (page.append(piece).size() > kLargestPage) throw Error("{} is too long", source);
    };
    retry([&] {
      page.clear();
      url = next_page(request(url, collect).header("link"));
    });
    if ((bytes += page.size()) > kLargestList) throw Error("{} is too long", source);
    add_page(files, page, source);
    if (url.starts_with('/')) url.insert(0, origin_of(endpoint_));
  }
  return files;
}

RemoteFile Client::describe(const std::string& revision, const std::string& path) {
  Response response;
  retry([&] { response = request(file_url(revision, path), nullptr); });
  const auto linked_or = [&](const char* linked, const char* plain) {
    return response.header(response.headers.contains(linked) ? linked : plain);
  };
  const auto check = [&](bool valid, const char* what) {
    if (!valid) throw Error("the hub gave no valid {} for {} of {}; check HF_ENDPOINT", what, path, repository_);
  };
  const std::string commit = revision == "main" ? response.header("x-repo-commit") : revision;
  const std::string etag = bare_etag(linked_or("x-linked-etag", "etag"));
  const std::optional<uint64_t> size = parse_size(linked_or("x-linked-size", "content-length"));
  check(is_hash(commit, kSha1Digits), "commit");
  check(is_hash(etag, kSha1Digits) || is_hash(etag, kSha256Digits), "checksum");
  check(size.has_value(), "size");
  return {.path = path, .commit = commit, .etag = etag, .size = *size};
}

void Client::fetch(const RemoteFile& file, Sink& sink) {
  const auto fetch_rest = [&] {
    if (sink.size() == file.size) return;
    bool started = false;
    const Receiver store = [&](const Response& response, std::string_view piece) {
      const bool continues = response.header("content-range").starts_with(str("bytes {}-", sink.size()));
      if (!std::exchange(started, true) && !continues) {
        sink.clear();
        if (response.status == 206) throw NetworkError("the hub sent the wrong part of {}; try again", file.path);
      }
      if (piece.size() > file.size - sink.size()) {
        sink.clear();
        throw Error("the hub sent more than the {} bytes of {}; try again later", file.size, file.path);
      }
      sink.append(piece);
    };
    // Each attempt starts at the hub, since the address that it redirects to expires.
    request(file_url(file.commit, file.path), store, sink.size());
    if (sink.size() < file.size) {
      throw NetworkError("only {} of the {} bytes of {} came; try again", sink.size(), file.size, file.path);
    }
  };
  retry(fetch_rest, [&] { return sink.size(); });
}

std::string Client::file_url(const std::string& revision, const std::string& path) const {
  return str("{}/{}/resolve/{}/{}", endpoint_, repository_, revision, percent_encoded(path));
}

Response Client::request(std::string url, const Receiver& receive, uint64_t offset) {
  std::map<std::string, std::string> hub_headers;  // said on the way, and not repeated by a storage server
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    if (!url.starts_with("https://") && !(url.starts_with("http://") && endpoint_.starts_with("http://"))) {
      throw Error("the hub points to {}, which is not an https address", quote(url));
    }
    std::vector<std::string> headers = {"Accept-Encoding: identity"};
    if (offset > 0) headers.push_back(str("Range: bytes={}-", offset));
    if (!token_.empty() && origin_of(url) == origin_of(endpoint_)) headers.push_back("Authorization: Bearer " + token_);

    Response response = http_.send(url, headers, receive);
    answered_ = true;
    if (!response.succeeded() && response.redirect.empty()) refuse(response, url);
    for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (response.headers.contains(name)) hub_headers.emplace(name, response.header(name));
    }
    if (response.succeeded() || (!receive && hub_headers.contains("x-linked-size"))) {
      for (const auto& [name, value] : hub_headers) response.headers[name] = value;
      return response;
    }
    url = response.redirect;
  }
  throw Error("the hub redirects in a circle for {}; check HF_ENDPOINT", repository_);
}

void Client::refuse(const Response& response, const std::string& url) const {
  const std::string code = response.header("x-error-code");
  const std::string host = printable(origin_of(url));
  const long status = response.status;
  const char* token_advice = token_.empty() ? "set HF_TOKEN" : "check that HF_TOKEN is valid and has access";
  if (status == 408 || status == 429 || status >= 500) {
    throw NetworkError("{} is busy or down (HTTP {}); try again later", host, status);
  }
  if (code == "GatedRepo") {
    throw Error("{} is gated; accept its terms at {}/{} and {}", repository_, endpoint_, repository_, token_advice);
  }
  if (code == "EntryNotFound" || code == "RevisionNotFound") {
    throw Error("the hub has no {}; the repository may be changing, so try again later", quote(url));
  }
  // To a stranger the hub gives the same answer for a private repository as for none.
  if (origin_of(url) == origin_of(endpoint_) && (status == 401 || status == 403 || status == 404)) {
    throw Error("{} was not found at {} (HTTP {}); check the name, and if it is private, {}", repository_, host, status,
                token_advice);
  }
  throw Error("{} refused a request for {} (HTTP {}); try again later", host, repository_, status);
}

void Client::retry(const std::function<void()>& attempt, const std::function<uint64_t()>& position) {
  uint64_t furthest = position ? position() : 0;
  for (int failures = 0;; ++failures) {
    try {
      return attempt();
    } catch (const NetworkError& error) {
      if (position && position() > furthest) {
        furthest = position();
        failures = 0;
      }
      const bool no_network = !answered_ && dynamic_cast<const Unreachable*>(&error) != nullptr;
      if (no_network || failures == kMostRetries) throw;
      log::debug("retrying: {}", error.what());
    }
    wait(250ms * failures * failures, heartbeat_);
  }
}

void wait(std::chrono::milliseconds duration, const Heartbeat& heartbeat) {
  constexpr auto kStep = 50ms;
  for (; duration > 0ms; duration -= kStep) {
    heartbeat();
    std::this_thread::sleep_for(kStep);
  }
}

}  // namespace infer::hub
