#include "tools/serve/access.h"

#include <random>

#include "base/format.h"
#include "base/sockets.h"
#include "base/strings.h"
#include "hub/checksum.h"

namespace infer::cli {
namespace {

constexpr std::string_view kScheme = "bearer ";

bool is_listed(const std::vector<std::string>& list, const std::string& item) {
  return std::ranges::any_of(list, [&](const std::string& each) { return each == "*" || lower_case(each) == item; });
}

std::string without_port(const std::string& host) {
  const size_t colon = host.rfind(':');
  const bool has_port =
      colon != std::string::npos && host.find_first_not_of("0123456789", colon + 1) == std::string::npos;
  return host.substr(0, has_port ? colon : host.size());
}

bool is_address(const std::string& host) {
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  return is_bracketed ? is_ip6_address(host.substr(1, host.size() - 2)) : is_ip4_address(host);
}

/// The last two are how a container names the machine that it runs on. Nobody can register a name under `.internal`.
bool is_local(const std::string& host) {
  return host == "localhost" || host == "[::1]" || (host.starts_with("127.") && is_address(host)) ||
         host == "host.docker.internal" || host == "host.containers.internal";
}

}  // namespace

void Access::check_sender(Exchange& exchange) const {
  const std::string authority = lower_case(exchange.header("Host").value_or("localhost"));
  const std::string host = without_port(authority);
  const auto is_it = [&](const std::string& name) { return lower_case(name) == host; };
  const bool is_ours = is_local(host) || (is_exposed && is_address(host)) || std::ranges::any_of(hosts, is_it);
  if (!is_ours && !is_listed(hosts, host))
    throw Refusal{403, str("the host {} is not allowed; start the server with --allow-host", quote(host))};
  const std::optional<std::string> origin = exchange.header("Origin");
  // With any host allowed, a page that has pointed its name at this server would pass for ours.
  if (!origin || (is_ours && (*origin == "http://" + authority || *origin == "https://" + authority))) return;
  if (!is_listed(origins, lower_case(*origin)))
    throw Refusal{403, str("the origin {} is not allowed; start the server with --allow-origin", quote(*origin))};
  exchange.set_header("Access-Control-Allow-Origin", *origin);
  exchange.set_header("Vary", "Origin");
  if (exchange.method() != "OPTIONS") return;
  exchange.set_header("Access-Control-Allow-Methods", "GET, POST, DELETE");
  exchange.set_header("Access-Control-Allow-Headers", exchange.header("Access-Control-Request-Headers").value_or("*"));
}

std::string Access::identify(Exchange& exchange) const {
  std::string bearer = exchange.header("Authorization").value_or("");
  const bool has_scheme = lower_case(bearer).starts_with(kScheme);
  if (has_scheme) bearer.erase(0, kScheme.size());
  const std::string anthropics = exchange.header("x-api-key").value_or("");
  if (keys.empty()) {
    // A proxy may have checked either, so two that differ both count.
    return anthropics.empty() || anthropics == bearer ? bearer
           : bearer.empty()                           ? anthropics
                                                      : bearer + "\n" + anthropics;
  }
  for (const std::string& given : {has_scheme ? bearer : "", anthropics}) {
    const auto is_it = [&](const std::string& key) { return digest_of(key) == digest_of(given); };
    if (std::ranges::any_of(keys, is_it)) return has_one_user ? "" : given;
  }
  exchange.set_header("WWW-Authenticate", "Bearer");
  throw Refusal{401, "the API key is missing or wrong", "invalid_api_key"};
}

std::string digest_of(std::string_view text) {
  hub::Checksum hash;
  hash.add(text);
  return hash.digits();
}

std::string random_digits() {
  std::random_device device;
  return str("{:08x}{:08x}{:08x}{:08x}", device(), device(), device(), device());
}

}  // namespace infer::cli
