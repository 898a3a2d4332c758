#include "tools/serve/routes.h"

#include <nlohmann/json.hpp>

#include "api/anthropic/anthropic.h"
#include "api/llama/llama.h"
#include "api/ollama/ollama.h"
#include "api/responses/responses.h"
#include "base/log.h"
#include "base/percent.h"
#include "tools/serve/answers.h"
#include "tools/serve/lookups.h"
#include "tools/serve/page.h"
#include "tools/serve/vectors.h"

namespace infer::cli {
namespace {

using namespace api;

struct Route {
  std::string_view method;
  std::string_view path;  ///< `/v1` may stand before it, and a `*` at its end stands for the rest of a name
  void (*run)(Call& call);
  const Protocol* protocol = nullptr;  ///< if not, the request shows which
  bool needs_key = true;

  bool has(std::string_view given) const {
    return path.ends_with('*') ? given.starts_with(path.substr(0, path.size() - 1)) : given == path;
  }
};

void refuse_pull(Call& /*call*/) {
  throw Refusal{403, "a request never starts a download; run `infer pull MODEL` on the server"};
}

/// Those whose bodies may be larger by their images.
constexpr std::string_view kRoutesWithImages[] = {
    "/chat/completions", "/responses",   "/responses/input_tokens", "/messages", "/messages/count_tokens",
    "/api/chat",         "/api/generate"};

constexpr std::array kRoutes = {
    Route{"POST", "/chat/completions", [](Call& call) { answer(call, openai::decode_chat); }, &openai::kProtocol},
    Route{"POST", "/completions", [](Call& call) { answer(call, openai::decode_text, true); }, &openai::kProtocol},
    Route{"POST", "/embeddings", [](Call& call) { answer_with_vectors(call, decode_openai_embeddings); },
          &openai::kProtocol},
    Route{"POST", "/rerank", [](Call& call) { answer_with_vectors(call, decode_rerank, true); }, &openai::kProtocol},
    Route{"GET", "/models", list_models},
    Route{"GET", "/models/*", get_model},

    Route{"POST", "/responses", [](Call& call) { answer(call, responses::decode); }, &responses::kProtocol},
    Route{"POST", "/responses/input_tokens",
          [](Call& call) { count_tokens(call, responses::decode, responses::token_count); }},
    Route{"GET", "/responses/resp_*", get_response},
    Route{"DELETE", "/responses/resp_*", delete_response},

    Route{"POST", "/messages", [](Call& call) { answer(call, anthropic::decode); }, &anthropic::kProtocol},
    Route{"POST", "/messages/count_tokens",
          [](Call& call) { count_tokens(call, anthropic::decode, anthropic::token_count); }, &anthropic::kProtocol},

    Route{"POST", "/api/chat", [](Call& call) { answer_for_ollama(call, true); }},
    Route{"POST", "/api/generate", [](Call& call) { answer_for_ollama(call, false); }},
    Route{"POST", "/v2/rerank", [](Call& call) { answer_with_vectors(call, decode_rerank, true); }, &openai::kProtocol},
    Route{"POST", "/api/embed", [](Call& call) { answer_with_vectors(call, decode_ollama_embed); }},
    Route{"POST", "/api/embeddings", [](Call& call) { answer_with_vectors(call, decode_ollama_embeddings); }},
    Route{"GET", "/api/tags", list_tags},
    Route{"GET", "/api/ps", list_loaded},
    Route{"POST", "/api/show", show_model},
    Route{"GET", "/api/version", [](Call& call) { call.respond(ollama::version()); }},
    Route{"POST", "/api/pull", refuse_pull},

    Route{"POST", "/infill", [](Call& call) { answer(call, llama::decode_infill); }, &llama::kProtocol},
    Route{"POST", "/tokenize", [](Call& call) { use_tokenizer(call, llama::tokenize); }, &llama::kProtocol},
    Route{"POST", "/detokenize", [](Call& call) { use_tokenizer(call, llama::detokenize); }, &llama::kProtocol},
    Route{"GET", "/tokenizer_info", describe_tokenizer, &llama::kProtocol},

    Route{"GET", "/metrics", report_metrics},
    Route{"GET", "/health", report_health, nullptr, false},
    Route{"GET", "/", send_page_file, nullptr, false},
    Route{"GET", "/page/*", send_page_file, nullptr, false},
};

/// The first with this path, and with the method if any has both.
const Route* find_route(std::string_view method, std::string_view path) {
  const Route* found = nullptr;
  for (const Route& route : kRoutes) {
    if (route.has(path) && route.method == method) return &route;
    if (route.has(path) && found == nullptr) found = &route;
  }
  return found;
}

const Protocol* protocol_of(const Route* route, std::string_view path, const Exchange& exchange) {
  if (route != nullptr && route->protocol != nullptr) return route->protocol;
  if (path.starts_with("/api/")) return &ollama::kProtocol;
  return exchange.header("anthropic-version") ? &anthropic::kProtocol : &openai::kProtocol;
}

void run_route(Call& call) {
  Exchange& exchange = call.exchange;
  const std::string method = exchange.method() == "HEAD" ? "GET" : exchange.method();
  std::string path = exchange.path();
  call.route = printable(str("{} {}", method, path).substr(0, 80));
  // An address that ends with a slash, joined to a route, gives two.
  while (path.starts_with("//")) path.erase(0, 1);
  if (path.starts_with("/v1/")) path.erase(0, 3);
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  const Route* route = find_route(method, path);
  call.protocol = protocol_of(route, path, exchange);

  call.services.access.check_sender(exchange);
  if (method == "OPTIONS") return exchange.respond(200, "text/plain", "");
  if (route == nullptr || route->needs_key) call.key = call.services.access.identify(exchange);
  if (route == nullptr || (path.starts_with("/responses/") && std::ranges::count(path, '/') > 2))
    throw Refusal{404, "there is no such route; try /v1/chat/completions"};
  if (route->method != method) {
    exchange.set_header("Allow", std::string(route->method));
    throw Refusal{405, str("this route takes {}", route->method)};
  }
  if (route->path.ends_with('*')) call.name = percent_decoded(path.substr(route->path.rfind('/') + 1));
  call.takes_images = std::ranges::count(kRoutesWithImages, route->path) > 0;
  route->run(call);
}

std::optional<Refusal> refusal_from(Call& call) {
  try {
    run_route(call);
    return std::nullopt;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const std::exception& error) {
    return refusal_for(error);
  }
}

void refuse(const Refusal& refusal, Call& call) {
  // The message may quote a prompt.
  log::info("{}: refused with status {}{}{}", call.route, refusal.status, refusal.code.empty() ? "" : ", ",
            refusal.code);
  Exchange& exchange = call.exchange;
  if (call.stream && (exchange.is_streaming() || (refusal.overflow && call.protocol->streams_overflow))) {
    exchange.stream(call.protocol->stream_type, call.stream->failure(refusal));
    return exchange.end_stream();
  }
  if (refusal.status == 429 || refusal.code == kLackOfMemory) exchange.set_header("Retry-After", "1");
  exchange.respond(refusal.status, kJsonType, dump_json(call.protocol->error(refusal)));
}

}  // namespace

void handle(Services& services, Exchange& exchange) {
  Call call(services, exchange);
  call.route = "a request";
  call.protocol = &openai::kProtocol;
  try {
    const std::optional<Refusal> refusal = refusal_from(call);
    if (refusal) refuse(*refusal, call);
    services.metrics.count_response(refusal ? refusal->status : 200);
  } catch (const ClientGone&) {
    services.metrics.count_response(499);
    throw;
  }
}

}  // namespace infer::cli
