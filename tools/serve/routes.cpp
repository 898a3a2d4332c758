#include "tools/serve/routes.h"

#include <nlohmann/json.hpp>

#include <random>

#include "api/openai/response.h"
#include "api/request_size.h"
#include "base/error.h"
#include "base/json_text.h"
#include "base/log.h"
#include "base/percent.h"
#include "base/stopwatch.h"

namespace infer::cli {
namespace {

constexpr const char* kJson = "application/json";

ServedRequest read_request(const Routes& routes, Exchange& exchange, Intake::Share& share, bool is_chat) {
  const std::string body = exchange.body([&](size_t bytes) { share.resize(bytes); });
  // These come before the work on it.
  routes.watch.check();
  routes.dispatcher.refuse_if_full();
  if (const size_t most = routes.requests.most_items(is_chat); count_json_items(body) > most)
    throw api::TooLarge("the body has more than {} keys and values", most);
  exchange.keep_connection();
  const Intake::Turn turn(routes.intake, body.size());
  exchange.check_client();
  return routes.requests.read(parse_json(body, "the body"), is_chat, presented_key(exchange));
}

std::string random_id() {
  std::random_device device;
  return str("{:08x}{:08x}{:08x}", device(), device(), device());
}

/// Each takes about 400 bytes while a whole response is written, and `n` multiplies their number.
void count_logprobs(const ChatEvent& event, size_t& count) {
  constexpr size_t kMost = 1 << 20;
  if (const auto* token = std::get_if<NewToken>(&event.what)) count += 1 + token->likeliest.size();
  if (count > kMost) throw api::TooLarge("the response has more than {} log-probabilities; ask for a stream", kMost);
}

void complete(const Routes& routes, Exchange& exchange, bool is_chat) {
  const Stopwatch stopwatch;
  Intake::Share share(routes.intake);
  const ServedRequest request = read_request(routes, exchange, share, is_chat);
  share.resize(request.prepared.bytes());
  api::ResponseWriter writer(routes.model, request.response, {random_id(), std::time(nullptr), request.model},
                             request.prepared);
  const auto send_chunks = [&] {
    if (const std::string events = request.response.streams ? writer.take_events() : ""; !events.empty())
      exchange.stream(events);
  };
  Dispatcher::Ticket ticket(routes.dispatcher, request.prepared);
  for (size_t logprobs = 0; !writer.is_finished();) {
    exchange.check_client();
    const std::vector<ChatEvent> events = ticket.next();
    for (const ChatEvent& event : events) {
      if (&event != events.data() && std::holds_alternative<NewToken>(event.what)) send_chunks();  // one for each token
      if (request.response.has_logprobs && !request.response.streams) count_logprobs(event, logprobs);
      writer.add(event);
    }
    if (!events.empty()) send_chunks();
  }
  if (request.response.streams) {
    exchange.stream("");
  } else {
    Json completion = writer.whole();
    completion.update({{"usage", writer.detailed_usage()}, {"seed", request.seed}});
    exchange.respond(200, kJson, dump_json(completion));
  }
  const ChatUsage& usage = writer.usage();
  log::info("prompt: {}, {} from the cache; answer: {}; {:.2f} s", count_of(usage.prompt_tokens, "token"),
            usage.cached_tokens, count_of(usage.answer_tokens, "token"), stopwatch.seconds());
}

Json models(const Routes& routes, std::optional<std::string> wanted) {
  Json list = Json::array();
  for (const std::string& name : routes.requests.names()) {
    list.push_back({{"id", name}, {"object", "model"}, {"created", routes.started}, {"owned_by", "infer"}});
    if (name == wanted) return list.back();
  }
  if (wanted) throw Refusal{404, str("there is no model {}", quote(*wanted)), "model_not_found"};
  return {{"object", "list"}, {"data", list}};
}

void route(const Routes& routes, Exchange& exchange) {
  routes.access.check_sender(exchange);
  const std::string method = exchange.method() == "HEAD" ? "GET" : exchange.method();
  if (method == "OPTIONS") return exchange.respond(200, "text/plain", "");
  std::string path = exchange.path();
  if (path.starts_with("/v1/")) path.erase(0, 3);
  if (path != "/health") routes.access.check_key(exchange);
  const auto is = [&](const std::string& wanted, bool is_here) {
    if (!is_here || method == wanted) return is_here;
    exchange.set_header("Allow", wanted);
    throw Refusal{405, str("this route takes {}", wanted)};
  };
  constexpr std::string_view kOneModel = "/models/";
  if (is("POST", path == "/chat/completions" || path == "/completions"))
    return complete(routes, exchange, path != "/completions");
  if (is("GET", path == "/models")) return exchange.respond(200, kJson, dump_json(models(routes, std::nullopt)));
  if (is("GET", path.starts_with(kOneModel)))
    return exchange.respond(200, kJson, dump_json(models(routes, percent_decoded(path.substr(kOneModel.size())))));
  if (is("GET", path == "/health")) {
    routes.watch.check();
    return exchange.respond(200, kJson, R"({"status":"ok"})");
  }
  if (is("GET", path == "/metrics")) return exchange.respond(200, "text/plain; version=0.0.4", routes.metrics.text());
  throw Refusal{404, "there is no such route; try /v1/chat/completions"};
}

std::optional<Refusal> refusal_from(const Routes& routes, Exchange& exchange) {
  try {
    route(routes, exchange);
    return std::nullopt;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const std::exception& error) {
    return refusal_for(error);
  }
}

void refuse(const Refusal& refusal, Exchange& exchange) {
  log::info("refused a request with status {}", refusal.status);  // the message may quote a prompt
  const std::string body = dump_json(api::error_body(refusal.status, refusal.message, refusal.code));
  if (refusal.status == 429 || refusal.code == kLackOfMemory) exchange.set_header("Retry-After", "1");
  if (!exchange.is_streaming()) return exchange.respond(refusal.status, kJson, body);
  exchange.stream(str("data: {}\n\n", body));
  exchange.stream("");
}

}  // namespace

void Routes::operator()(Exchange& exchange) const {
  try {
    const std::optional<Refusal> refusal = refusal_from(*this, exchange);
    if (refusal) refuse(*refusal, exchange);
    metrics.count_response(refusal ? refusal->status : 200);
  } catch (const ClientGone&) {
    metrics.count_response(499);
    throw;
  }
}

}  // namespace infer::cli
